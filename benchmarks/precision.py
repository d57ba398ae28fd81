"""Whole steps in bfloat16, against float32."""

from benchmarks.side_by_side import compare, with_words

WORKLOADS = {
    "REDQ + OFENet": "agent=redq extractor=ofenet",
    "SAC + OFENet": "agent=sac extractor=ofenet",
    "SAC with residual critics": "agent=sac extractor=dummy agent.critic=residual",
}


def main(rounds: int) -> None:
    pairs = {name: (with_words(w), with_words(w, "precision=bfloat16")) for name, w in WORKLOADS.items()}
    compare(pairs, ("float32", "bfloat16"), rounds)
