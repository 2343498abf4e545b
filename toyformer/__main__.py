"""`python -m toyformer`."""

from toyformer.cli import main

if __name__ == "__main__":
    main()
