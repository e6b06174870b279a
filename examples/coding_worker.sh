#!/bin/sh
# Has a coding CLI do a peer's task in a fresh clone, and returns its answer and a patch.
#
#   holon-node serve code --description "Changes my project, and returns a patch" \
#     -- examples/coding_worker.sh ~/project CLI [ARGUMENT...]
#
# Any CLI will do that reads its prompt from stdin and edits the files in its folder.
# It acts on a peer's words with your rights: allow `task:code` only to peers that you trust.
set -eu
repository=$1
shift

echo "Cloning" >&2
git clone --quiet "$repository" work
cd work
start=$(git rev-parse HEAD)

echo "Working" >&2
{
  printf '%s\n\n' "$HOLON_GOAL" # as data: never inside `eval` or `sh -c`
  find ../in -type f -exec printf 'Attached: %s\n' {} +
  cat # the task's input, if it has one
} | "$@"

git add --all
git diff --cached --binary "$start" > ../out/change.patch
