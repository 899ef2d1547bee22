"""The arguments of `course3d`, a file for each group. A command imports its code when it runs."""

import argparse

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]
