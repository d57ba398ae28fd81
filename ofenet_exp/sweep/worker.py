"""A worker is started by this name, also by a launcher that began before an upgrade."""

from ofenet_exp.launchers.worker import main

if __name__ == "__main__":
    raise SystemExit(main())
