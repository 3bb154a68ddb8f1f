#!/usr/bin/env bash
# Installs the command as a user would, and has a project of `hurtig new` pass its test and run
# outside the checkout: once from a git repository, and once from what `cargo package` builds.
#
# All builds are debug builds in the workspace's target folder, with the versions in its lock file,
# so a dependency that has been compiled with the same features is not compiled again.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../../.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target}
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$checkout/Cargo.toml")
work=$(mktemp -d)
job_id=
trap '[[ -z $job_id ]] || kill "$job_id" || true; rm -rf "$work"' EXIT

# Cargo would take the build of another copy of the workspace for this one's, even of another commit.
# A wrapper's path goes into the names of members' builds, so this keeps them apart, and only them.
export RUSTC_WORKSPACE_WRAPPER=$work/wrapper CARGO_INCREMENTAL=0
printf '#!/bin/sh\nexec "$@"\n' >"$RUSTC_WORKSPACE_WRAPPER"
chmod +x "$RUSTC_WORKSPACE_WRAPPER"

step() {
    printf '\n== %s (at %d s)\n' "$*" "$SECONDS"
}

fail() {
    echo "error: $*" >&2
    exit 1
}

wait_until() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.1
    done
}

# Makes a project with the command in the current folder, and does what its README says. The project
# must find the library by itself, as the argument says.
try_project() {
    local hurtig=$PWD/bin/hurtig binary=$CARGO_TARGET_DIR/debug/my-job
    "$hurtig" new my-job
    cd my-job
    grep -F "hurtig = { $1" Cargo.toml || fail "the library is not from $1"
    cp "$checkout/Cargo.lock" .
    cargo test | tee test.log
    grep -q '1 passed' test.log || fail "the project's test did not run"
    [[ $(cargo run -- -p 1) == 'ada 10500' ]] || fail "the sample gave another result"

    mkdir input
    echo 'ada 12000' >input/first
    "$binary" --input input --watch --output output --state-dir state --web 127.0.0.1:0 2>job.log &
    job_id=$!
    wait_until sh -c "grep -x 'ada 12000' output/*"
    HURTIG_WEB_ADDRESS=$(grep -o 'http://127.0.0.1:[0-9]*' job.log)
    export HURTIG_WEB_ADDRESS
    "$hurtig" status
    "$hurtig" stop -p savepoints
    wait "$job_id"
    job_id=
    "$hurtig" state verify savepoints/*
}

step "From git"
# The files as they are now. Its place and date are fixed, so the same files give the same commit.
repository=$CARGO_TARGET_DIR/tmp/hurtig.git
rm -rf "$repository"
git init --quiet --bare "$repository"
snapshot=(git -C "$checkout" --git-dir "$repository" --work-tree . -c user.name=test -c user.email=)
"${snapshot[@]}" add --all
GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000' \
    "${snapshot[@]}" commit --quiet --no-gpg-sign --no-verify --message 'The checkout'
mkdir "$work/git"
cd "$work/git"
cargo install --debug --locked --root . --git "file://$repository" hurtig-cli
try_project "git = \"file://$repository\", rev"

step "From the packages"
cd "$checkout"
# What `cargo package` would compile to verify them is compiled below.
cargo package --quiet --locked --allow-dirty --no-verify --package hurtig --package hurtig-cli
mkdir "$work/packages"
cd "$work/packages"
for name in hurtig hurtig-cli; do
    tar --extract --touch --file "$CARGO_TARGET_DIR/package/$name-$version.crate"
done
library=$(realpath "hurtig-$version")
# The patch stands in for a registry. A package has no profiles, so it is given the workspace's.
cargo install --debug --locked --offline --root . --path "hurtig-cli-$version" \
    --config "patch.crates-io.hurtig.path='$library'" \
    --config "profile.dev.debug='line-tables-only'" --config 'profile.dev.package."*".debug=false'
try_project "path = \"$library\""

step "Both projects work"
