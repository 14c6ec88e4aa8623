#!/bin/bash
# The lane `slim` needs what the lane `inspect` does.
exec "$(dirname "$0")/inspect-inputs.sh"
