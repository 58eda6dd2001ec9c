#!/usr/bin/env python
from rankloop.cli import main

if __name__ == "__main__":
    main()
