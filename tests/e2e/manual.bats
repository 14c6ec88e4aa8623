#!/usr/bin/env bats
# The manual, read as the tests run: its commands, links, config examples and quoted messages.
# shellcheck disable=SC2016 # backquotes are Markdown's
source "$BATS_TEST_DIRNAME/lib.bash"
source "$BATS_TEST_DIRNAME/metrics.bash"

PAGES=("$REPO"/{README,CHANGELOG}.md "$REPO"/docs/*.md)
PROGRAMS='davit(-node|-sim|-probe|-runtime|-controller)?|nvidia-ctk|nvidia-container-cli'

# The images and files that the manual names.
setup_file() {
  docker tag localhost/busybox:1 ubuntu
  docker tag localhost/busybox:1 app:1
  mkdir -p "$BATS_FILE_TMPDIR"/{manifests,bin} && cd "$BATS_FILE_TMPDIR" || return
  docker save -o app.tar app:1
  cp "$REPO/examples/training-job.yaml" job.yaml
  cp "$REPO/examples/pod.yaml" manifests/
  echo 'services: {app: {image: "app:1", gpus: 1}}' >compose.yaml
  echo 'FROM app:1' >Dockerfile
  echo '{version: v1, mig-configs: {mine: [{devices: all, mig-enabled: false}]}}' >config.yaml
  echo 'exit 0' >train.py
  ln -s /bin/sh bin/python
  ln -s "$REPO/deploy/helm/davit" chart
  ln -s "$REPO/build" build
}

setup() { cd "$BATS_FILE_TMPDIR" || return; }
teardown() { stop_agent; }

# block LANGUAGE PAGE: the lines of those fenced blocks
block() { awk -v fence='```'"$1" '/^ *```/ {inside = !inside; wanted = inside && $1 == fence; next} wanted' "$2"; }
prose() { awk '/^ *```/ {inside = !inside; next} !inside' "$1"; }

# commands PAGE: one a line, without comments or sudo
commands() {
  { block sh "$1" && block console "$1" | sed -n 's/^\$ //p'; } |
    sed -E ':more; /\\$/ {N; s/\\\n *//; b more}; s/(^| +)# .*//; s/^sudo //; /^$/d'
}

# mentions PAGE: the commands within its sentences and tables
mentions() {
  prose "$1" | tr '\n' ' ' | grep -o '`[^`]*`' | tr -d '`' | sed 's/^sudo //' | grep -E "^($PROGRAMS|\./dev|helm|--set) " || true
}

# Whether one host with Docker can run it.
runs_here() {
  case $1 in
    *--cluster* | *--pod* | *--node* | *docker://* | "davit driver "* | "davit fleet"*) false ;;
    davit* | nvidia-* | docker\ * | "helm template "* | "cmake --install "* | "curl localhost:"* | export\ *) true ;;
    *) false ;;
  esac
}

# The second --help is for a line that ends in a flag with no value.
parses() { sed -E 's/ (--|\||&&)( .*|$)| >.*//; s/$/ --help --help/' <<<"$1" | xargs env | grep -i usage: >/dev/null; }

# is_chart_value KEY=VALUE: the schema leaves what is below `dra` to the agent
is_chart_value() {
  if [[ $1 =~ ^dra\.(.*)=(.*) ]]; then
    davit-node check <(echo "{version: v1, davit: {dra: {${BASH_REMATCH[1]}: ${BASH_REMATCH[2]}}}}") >/dev/null
  else
    jq -e --arg key "${1%%=*}" '. as $top | reduce ($key / ".")[] as $name (.;
      (if .["$ref"] then $top.definitions[.["$ref"] | ltrimstr("#/definitions/")] else . end).properties[$name])' \
      chart/values.schema.json >/dev/null
  fi
}

# check COMMAND: what can be known of it without running it. One of no known kind fails.
check() {
  local line words value
  line=$(sed -E "s/^([A-Z_]+=('[^']*'|\S*) +)+//" <<<"$1")
  read -ra words <<<"$line"
  if [[ $line =~ \ (\||&&|--)\ (($PROGRAMS)\ .*) ]]; then check "${BASH_REMATCH[2]}" || return; fi
  case ${words[0]} in
    davit* | nvidia-*) parses "$line" ;;
    helm | --set)
      while read -r value; do is_chart_value "$value" || return; done \
        < <(grep -oP -- '--set(-\w+)? \K\S+' <<<"$line" | grep -oP "(^'?|,)\K[\w.]+=[^,]*")
      ;;
    ./dev) sed -n '/^usage: /,/^T$/p' "$REPO/dev" | grep -qE "^  ${words[1]}( |$)" ;;
    kubectl) [[ ! $line =~ \ -f\ ([^ ]+) ]] || [[ -f $REPO/${BASH_REMATCH[1]} ]] ;;
    podman) [[ $line =~ --device\ ([^ ]+) ]] && davit cdi list | grep -qwF "${BASH_REMATCH[1]}" ;;
    apt | dnf | tar) ! grep -oP '\bdavit(-[a-z]+)*' <<<"$line" | grep -vxFf <(grep -oP '^  \[\K[a-z-]+' "$REPO/packaging/build.sh") ;;
    bench/* | scripts/* | tests/*) [[ -x $REPO/${words[0]} ]] ;;
    *) runs_here "$line" || { echo "manual.bats has no rule for this" && false; } ;;
  esac
}

# follow PAGE: runs its commands in order, in one shell, on a new node
follow() {
  local script
  script=$(commands "$1" | while read -r line; do ! runs_here "$line" || echo "${line/% IMAGE/ ubuntu}"; done)
  [[ $script ]] || return 0
  node a100x8 >/dev/null
  davit refresh >/dev/null
  [[ $script != *"--container web"* ]] || docker run -d --name web --gpus 1 --stop-timeout 0 ubuntu sleep 600
  [[ $script != *localhost:9400* ]] || start_agent --port 9400
  PATH=$PWD/bin:$PATH bash -exo pipefail -c "$script" </dev/null >/dev/null
  echo "$script" >>ran
  docker rm -f web &>/dev/null
  stop_agent
  davit setup --undo >/dev/null
}

# anchors PAGE: as GitHub makes them from its headings
anchors() { prose "$1" | sed -nE '/^#+ / {s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p}'; }

# resolves PAGE LINK
resolves() {
  local file=${2%%#*}
  if [[ $file ]]; then file=$(dirname "$1")/$file; else file=$1; fi
  [[ -e $file ]] && { [[ $2 != *#* ]] || grep -qxF -- "${2#*#}" <(anchors "$file"); }
}

@test "each command that a Docker host can run succeeds" {
  for page in "${PAGES[@]}"; do
    echo "in $page:"
    follow "$page"
  done
  (($(wc -l <ran) >= 30))
}

@test "every command names real subcommands, flags, chart values, packages and files" {
  node a100x8
  davit refresh
  for page in "${PAGES[@]}"; do commands "$page" && mentions "$page"; done | sort -u >all
  (($(wc -l <all) >= 100))
  faults=$(while read -r line; do check "$line" </dev/null || echo "wrong: $line"; done <all)
  same "$faults" ""
}

@test "a wrong command or link would be noticed" {
  for line in 'davit gpu-list' 'davit mig apply --quickly' 'helm template app chart/ | davit lint --fast' './dev deploy' \
    'helm upgrade davit . --set dra.enabled=true,dra.enable=true' '--set image.name=x' 'kubectl apply -f examples/none.yaml' \
    'podman run --device nvidia.com/gpu=9 ubuntu' 'apt install ./davit-extras_*.deb' 'make install'; do
    run ! check "$line"
  done
  run ! resolves "$REPO/README.md" docs/none.md
  run ! resolves "$REPO/README.md" docs/setup.md#none
}

@test "every link and anchor resolves" {
  for page in "${PAGES[@]}"; do prose "$page" | grep -oP '\]\(\K(?!\w+:)[^)]+' | sed "s|^|$page |"; done >links
  (($(wc -l <links) >= 100))
  faults=$(while read -r page link; do resolves "$page" "$link" || echo "$page: $link"; done <links)
  same "$faults" ""
}

@test "the config examples load" {
  pages=$(grep -l '^```toml' "${PAGES[@]}")
  for page in $pages; do
    # One at a time, as two may name the same table.
    awk '/^```/ {wanted = $0 == "```toml"; count++; next} wanted {print >"example-" count ".toml"}' "$page"
    for example in example-*.toml; do DAVIT_CONFIG=$PWD/$example davit plan --gpus void; done
    rm example-*.toml
  done
}

@test "the messages that troubleshooting quotes are davit's" {
  sed -n '/^## A container does not start/,/^## Messages of other/p' "$REPO/docs/troubleshooting.md" |
    grep '^|' | cut -d'|' -f2 | grep -o '`[^`]*`' | tr -d '`' | sed 's/ … /\n/g' >quoted
  (($(wc -l <quoted) >= 30))
  faults=$(while read -r text; do grep -rqF --include='*.cc' --exclude='*_test.cc' -- "$text" "$REPO/src" || echo "$text"; done <quoted)
  same "$faults" ""
}
