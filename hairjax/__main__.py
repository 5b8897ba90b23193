"""`python -m hairjax`."""

from hairjax.cli import main

if __name__ == "__main__":
    main()
