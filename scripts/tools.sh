# shellcheck shell=bash
# Finds or installs the programs that the tests and benchmarks need besides Rust. Source it, then call:
#
#   need_node       puts Node 24 or later and npm on PATH
#   need_python     puts a python3, 3.11 or later and able to make a venv, on PATH
#   need_postgres   sets POSTGRES_BIN to the folder of the server programs of PostgreSQL 14 or later
#   need_promtool   puts Prometheus's promtool on PATH
#   need_nginx      puts nginx 1.19.5 or later on PATH
#   need_git        puts git on PATH, with apt-get if it is not there
#   need_packaged PROGRAM [PACKAGE]  does the same for any program, whose Debian package may have another name
#   need_chromium   sets TOWLINE_CHROMIUM, unless it is set, to a Chromium or Chrome on PATH or from apt-get
#   need_venv DIR REQUIREMENTS   keeps a venv in DIR that has exactly what that file asks for
#   need_npm DIR    keeps DIR/node_modules in step with DIR/package-lock.json
#   need_crate DIR NAME VERSION [PROGRAM]  builds that crate's program into DIR/bin, unless it is there
#   need_release    sets TOWLINE_RELEASED_BIN, unless it is set, to a debug build of the last release
#
# The first five take what is on the machine if it is new enough, else conda-forge's build if micromamba is on PATH,
# else what apt-get or npm has, else exit with a message. All but apt-get install under $TOOLS.

TOOLS="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/target/tools"

# The commit of the last release, from which the upgrade is tested.
RELEASE=4ac47781ca44662c0feb507f2c7561dba8b01c5d

die() {
    echo "error: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# conda_install NAME SPEC...: makes the environment $TOOLS/NAME, whole or not at all.
conda_install() {
    local prefix="$TOOLS/$1"
    shift
    have micromamba || return 1
    echo "Installing $* from conda-forge" >&2
    rm -rf "$prefix"
    mkdir -p "$TOOLS"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 && return
    rm -rf "$prefix"
    return 1
}

# apt_get ARGUMENT...: runs it as root, asking nothing.
apt_get() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    have apt-get || return 1
    if ((EUID != 0)); then
        have sudo && sudo -v || return 1
        as_root=(sudo "${as_root[@]}")
    fi
    "${as_root[@]}" apt-get -qq "$@" >&2
}

apt_install() {
    have apt-get || return 1
    echo "Installing $* with apt-get" >&2
    apt_get update && apt_get install --no-install-recommends "$@"
}

# find_on_path CHECK DIR...: succeeds if CHECK does, with PATH as it is or else once one DIR is put in front of it.
find_on_path() {
    local check=$1 dir
    shift
    "$check" 2>/dev/null && return
    for dir; do
        if PATH="$dir:$PATH" "$check" 2>/dev/null; then
            export PATH="$dir:$PATH"
            return
        fi
    done
    return 1
}

node_is_usable() {
    have npm && node -e 'process.exit(parseInt(process.versions.node) >= 24 ? 0 : 1)'
}

find_node() {
    find_on_path node_is_usable "$TOOLS/node/bin" "$TOOLS/node-npm/node_modules/.bin"
}

# Distributions ship an older Node, but its npm can fetch a newer one, and an npm to match.
npm_install_node() {
    local prefix="$TOOLS/node-npm"
    have npm || apt_install npm || return 1
    echo "Installing Node 24 with npm" >&2
    mkdir -p "$prefix"
    echo '{"dependencies": {"node": "24", "npm": "11"}, "allowScripts": {"node": true}}' >"$prefix/package.json"
    npm install --prefix "$prefix" --no-audit --no-fund --loglevel error >&2
}

need_node() {
    find_node && return
    conda_install node 'nodejs=24' && find_node && return
    npm_install_node && find_node && return
    die "install Node 24 or later with npm, or put micromamba on PATH"
}

python_is_usable() {
    python3 -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))'
}

find_python() {
    find_on_path python_is_usable "$TOOLS/python/bin" /usr/bin
}

need_python() {
    find_python && return
    conda_install python 'python=3.12' && find_python && return
    apt_install python3 python3-venv && find_python && return
    die "install Python 3.11 or later with its venv module, or put micromamba on PATH"
}

# Debian and Red Hat keep the server programs off PATH, in a folder per version.
find_postgres() {
    local server
    for server in "$(command -v postgres)" "$TOOLS/postgres/bin/postgres" \
        /usr/lib/postgresql/*/bin/postgres /usr/pgsql-*/bin/postgres; do
        if [[ -x $server && $("$server" --version) =~ \)\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 14)); then
            POSTGRES_BIN=$(dirname "$(realpath "$server")")
            export POSTGRES_BIN
            return
        fi
    done
    return 1
}

need_postgres() {
    find_postgres && return
    conda_install postgres 'postgresql>=14' && find_postgres && return
    apt_install postgresql && find_postgres && return
    die "install the PostgreSQL server, 14 or later, or put micromamba on PATH"
}

promtool_is_usable() {
    promtool --version >/dev/null
}

find_promtool() {
    find_on_path promtool_is_usable "$TOOLS/prometheus/bin" "$TOOLS/prometheus-deb/usr/bin"
}

# Installing Debian's prometheus would start a server, so the package is only unpacked. Newer releases have moved
# promtool to a package of its own, which is tried first.
apt_unpack_promtool() {
    local prefix="$TOOLS/prometheus-deb"
    apt_get update || return 1
    rm -rf "$prefix"
    mkdir -p "$prefix"
    (
        cd "$prefix" &&
            { apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus; } &&
            dpkg-deb --extract ./*.deb . && rm ./*.deb
    ) >&2
}

need_promtool() {
    find_promtool && return
    conda_install prometheus prometheus && find_promtool && return
    apt_unpack_promtool && find_promtool && return
    die "put promtool, which comes with Prometheus, or micromamba on PATH"
}

# The tests need -e, which came with 1.19.5.
nginx_is_usable() {
    nginx -e stderr -v
}

find_nginx() {
    find_on_path nginx_is_usable "$TOOLS/nginx/sbin" "$TOOLS/nginx-deb/usr/sbin" /usr/sbin
}

# Installing Debian's nginx would start a server too.
apt_unpack_nginx() {
    local prefix="$TOOLS/nginx-deb"
    apt_get update || return 1
    rm -rf "$prefix"
    mkdir -p "$prefix"
    (cd "$prefix" && apt-get -qq download nginx && dpkg-deb --extract ./*.deb . && rm ./*.deb) >&2
}

need_nginx() {
    find_nginx && return
    conda_install nginx nginx && find_nginx && return
    apt_unpack_nginx && find_nginx && return
    die "put nginx, 1.19.5 or later, or micromamba on PATH"
}

need_git() {
    have git && return
    apt_install git && have git && return
    die "put git, 2.34 or later, on PATH"
}

need_packaged() {
    local program=$1 package=${2:-$1}
    have "$program" && return
    apt_install "$package" && have "$program" && return
    die "put $program on PATH; Debian and Ubuntu have it in the package $package"
}

find_chromium() {
    local name
    for name in "${TOWLINE_CHROMIUM:-}" chromium chromium-browser google-chrome; do
        TOWLINE_CHROMIUM=$(command -v "$name") && export TOWLINE_CHROMIUM && return
    done
    return 1
}

need_chromium() {
    find_chromium && return
    apt_install chromium fonts-dejavu-core && find_chromium && return
    die "install Chromium or Chrome, or set TOWLINE_CHROMIUM to its path"
}

need_crate() {
    local root=$1 name=$2 version=$3 program=${4:-$2}
    grep -qsF "\"$name $version (" "$root/.crates.toml" && [[ -x $root/bin/$program ]] && return
    echo "Building $name $version, which can take ten minutes" >&2
    cargo install --quiet --locked --root "$root" "$name" --version "$version" >&2 || die "could not build $name"
}

# It is built in this checkout's target folder, where its dependencies are compiled already. Cargo would take its crates
# for this checkout's and overwrite those, so they get a profile setting of their own, and the binary another name.
build_release() {
    local root=${TOOLS%/target/tools} source="$TOOLS/release-source" target crate settings=()
    target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-$root/target}")
    git -C "$root" cat-file -e "$RELEASE" ||
        die "the commit $RELEASE is not in this checkout; run git fetch --unshallow, or set TOWLINE_RELEASED_BIN"
    echo "Building the release $RELEASE" >&2
    rm -rf "$source"
    mkdir -p "$source"
    git -C "$root" archive "$RELEASE" | tar --extract --touch --directory "$source"
    printf '\n[[bin]]\nname = "towline-released"\npath = "src/main.rs"\n' >>"$source/crates/towline/Cargo.toml"
    for crate in "$source"/crates/*; do
        crate=towline-${crate##*/}
        crate=${crate%-towline}
        settings+=(--config "profile.dev.package.$crate.codegen-units=15")
    done
    CARGO_INCREMENTAL=0 cargo build --quiet --locked --workspace --bin towline-released "${settings[@]}" \
        --manifest-path "$source/Cargo.toml" --target-dir "$target" >&2 || die "could not build the release"
    mv "$target/debug/towline-released" "$1"
    rm -rf "$source"
}

need_release() {
    if [[ -z ${TOWLINE_RELEASED_BIN:-} ]]; then
        TOWLINE_RELEASED_BIN="$TOOLS/towline-$RELEASE"
        [[ -x $TOWLINE_RELEASED_BIN ]] || build_release "$TOWLINE_RELEASED_BIN"
    fi
    TOWLINE_RELEASED_BIN=$(realpath "$TOWLINE_RELEASED_BIN")
    export TOWLINE_RELEASED_BIN
}

# Each of the next two keeps a copy of the list that it installed, written last, and starts over when that differs.

need_venv() {
    local venv=$1 requirements=$2
    cmp -s "$requirements" "$venv/installed.txt" && "$venv/bin/python" -c '' 2>/dev/null && return
    need_python
    echo "Installing $requirements" >&2
    python3 -m venv --clear "$venv" || die "could not make a venv in $venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements" >&2 ||
        die "could not install $requirements"
    cp "$requirements" "$venv/installed.txt"
}

need_npm() {
    local lock="$1/package-lock.json" installed="$1/node_modules/.installed.json"
    need_node
    cmp -s "$lock" "$installed" && return
    echo "Installing $lock" >&2
    npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund --loglevel error >&2 || die "could not install $lock"
    cp "$lock" "$installed"
}
