# shellcheck shell=bash
# Set-up that the other scripts share. All of it talks to stderr and leaves stdin alone.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")

# pip is told to compile no modules, so Python has to keep the few that it compiles itself.
unset PYTHONDONTWRITEBYTECODE

say() { printf 'tfkeep: %s\n' "$*" >&2; }

is_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }

has_nvcc() { command -v nvcc >/dev/null || [[ -x /usr/local/cuda/bin/nvcc ]]; }
has_gpu() { [[ -e /dev/nvidiactl || -e /dev/dxg ]] && nvidia-smi --list-gpus &>/dev/null; }

# CUDA is built where it can run. TFKEEP_CUDA=1 asks for it anyway, and TFKEEP_CUDA=0 leaves it out.
wants_cuda() {
  if [[ -n ${TFKEEP_CUDA:-} ]]; then [[ $TFKEEP_CUDA != 0 ]]; else has_nvcc && has_gpu; fi
}

# packages_in LIST...: the Debian packages that scripts/packages/LIST.txt name.
packages_in() {
  local list
  for list; do cat "$root/scripts/packages/$list.txt"; done
}

# install_packages LIST...: installs those of the packages that are missing.
install_packages() {
  local wanted missing sudo=()
  mapfile -t wanted < <(packages_in "$@")
  if ! is_debian_12; then
    [[ -f $root/build/build.ninja && $* == build ]] ||
      say "this is not Debian 12, so nothing is installed for you. You need a C++20 compiler and" \
        "your system's equivalents of: ${wanted[*]}"
    return
  fi
  mapfile -t missing < <(comm -23 <(printf '%s\n' "${wanted[@]}" | sort -u) <(
    dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${wanted[@]}" 2>/dev/null |
      sed -n 's/^installed //p' | sort -u))
  ((${#missing[@]})) || return 0

  say "installing with apt-get: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { say "that needs root or sudo"; exit 2; }
    sudo=(sudo)
  fi
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
} </dev/null >&2

# build TARGET [OPTION...]: builds in build/, turning on each CMake OPTION. Silent when up to date.
build() (
  local target=$1 option definitions=()
  shift
  cd "$root" || exit
  for option; do
    grep -qsx "$option:BOOL=ON" build/CMakeCache.txt || definitions+=("-D$option=ON")
  done
  if grep -qsx TFKEEP_CUDA:BOOL=ON build/CMakeCache.txt; then
    [[ ${TFKEEP_CUDA:-} != 0 ]] || definitions+=(-DTFKEEP_CUDA=OFF)
  elif wants_cuda; then
    definitions+=(-DTFKEEP_CUDA=ON)
  fi
  if [[ ! -f build/build.ninja ]] || ((${#definitions[@]})); then
    cmake --preset release --log-level=WARNING "${definitions[@]}"
  fi
  if [[ $(ninja -C build -n "$target" 2>&1) != *"no work to do"* ]]; then
    ninja -C build -j "$(nproc)" "$target"
  fi
) </dev/null >&2

# make_environment NAME REQUIREMENTS: keeps .venv/NAME as the requirements file describes it.
make_environment() {
  local folder=$root/.venv/$1 requirements=$root/$2 python=python3 options=()
  cmp -s "$requirements" "$folder/requirements.txt" && return
  say "installing with pip into .venv/$1: $(grep -v '^#' "$requirements" | xargs)"
  is_debian_12 && python=/usr/bin/python3
  "$python" -m venv "$folder"
  # A first line "# --no-deps" installs only what is listed.
  [[ $(head -n 1 "$requirements") == "# --no-deps" ]] && options=(--no-deps)
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
    "${options[@]}" -r "$requirements"
  cp "$requirements" "$folder/requirements.txt"
} </dev/null >&2

# install_minio: keeps an S3 server for the tests in .venv/minio, where micromamba can install it.
install_minio() {
  local folder=$root/.venv/minio version=2025.01.20.14.49.07
  command -v micromamba >/dev/null || return 0
  compgen -G "$folder/conda-meta/minio-server-$version-*.json" >/dev/null && return
  say "installing with micromamba into .venv/minio: minio-server $version"
  micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
    "minio-server==$version"
} </dev/null >&2

# exclusively COMMAND...: keeps two scripts, as in one pipeline, from setting up at the same time.
exclusively() {
  mkdir -p "$root/build"
  (
    flock 9
    "$@"
  ) 9<"$root/build"
}

# prepare_tests LIST...: installs what the tests need, and the packages of those lists.
prepare_tests() {
  exclusively install_packages test "$@"
  exclusively make_environment test tests/requirements.txt
  exclusively install_minio
  "$root/scripts/parquet"
}
