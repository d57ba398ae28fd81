def accelerate(agent: object, backend: str, warn: object) -> str:
    return "autograd"
