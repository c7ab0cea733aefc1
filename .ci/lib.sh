# Shared by the scripts in checks/, which run from the repository root.

BIN="$(realpath -m "${CARGO_TARGET_DIR:-target}")/debug"
export BIN

# npm_install DIR: installs exactly what DIR's lock file names, once for each version of it.
npm_install() {
  cmp -s "$1/package-lock.json" "$1/node_modules/.installed" && return
  npm ci --prefix "$1" --no-audit --no-fund --loglevel=error
  cp "$1/package-lock.json" "$1/node_modules/.installed"
}

# The official conformance suite and the TypeScript SDK need Node 22.
use_node22() {
  local dir="$PWD/.cache/node22"
  [ -x "$dir/node_modules/node/bin/node" ] ||
    npm install --prefix "$dir" --no-audit --no-fund --loglevel=error node@22
  export PATH="$dir/node_modules/node/bin:$PATH"
}

# python_env REQUIREMENTS DIR: a virtual environment in DIR that holds REQUIREMENTS. The `.lock` file
# beside that fixes the version of every package. If there is none, it takes the newest and writes one.
python_env() {
  local lock="${1%.txt}.lock"
  touch "$lock"
  cat "$1" "$lock" | cmp -s - "$2/.installed" && return
  python3 -m venv --clear "$2"
  "$2/bin/pip" install --quiet --requirement "$1" --constraint "$lock"
  [ -s "$lock" ] || "$2/bin/pip" freeze >"$lock"
  cat "$1" "$lock" >"$2/.installed"
}

# apt_install PACKAGE...: installs the Debian packages that are missing.
apt_install() {
  dpkg --status "$@" >/dev/null 2>&1 && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

# build: builds what `cargo test --workspace` builds, binaries and examples included. Selecting one
# package would compile the dependencies again, with fewer features.
build() {
  cargo build --quiet --workspace --all-targets "$@"
}

# integration_tests DIR ARGUMENT...: runs the integration tests of the package in DIR.
integration_tests() {
  local dir="$PWD/$1" executable
  executable="$(build --message-format json | grep -F "\"src_path\":\"$dir/tests/it/main.rs\"" |
    grep -o '"executable":"[^"]*"' | cut -d'"' -f4)"
  (cd "$dir" && "$executable" --quiet "${@:2}")
}

# extern_flags CRATE...: the flags with which rustc or rustdoc finds these libraries of the workspace's build.
extern_flags() {
  local artifacts crate library
  apt_install jq >&2
  artifacts="$(build --message-format json)"
  for crate; do
    # Build scripts have their own copy of some crates, with fewer features.
    library="$(jq --raw-output --slurp --arg crate "$crate" '
      map(select(.target.name == $crate and any(.filenames[]?; endswith(".rlib"))))
      | max_by(.features | length).filenames[] | select(endswith(".rmeta"))' <<<"$artifacts")"
    echo "--extern=$crate=${library%.rmeta}.rlib"
  done
  echo "-Ldependency=$(dirname "$library")"
}
