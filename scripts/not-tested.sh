#!/usr/bin/env bash
# Sourced by the scripts that run tests. When one ends, this repeats what its tests said that they could not try.

NOT_TESTED_LOG=$(mktemp)
export NOT_TESTED_LOG
trap 'sort -u "$NOT_TESTED_LOG" >&2; rm -f "$NOT_TESTED_LOG"' EXIT
