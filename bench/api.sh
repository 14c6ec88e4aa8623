# shellcheck shell=bash
# What the benchmarks share that fill a real API server with NODES Node objects.
# shellcheck disable=SC2016,SC2153 # the inner shell or jq expands it, and the caller sets NODES

SERVER=https://10.200.0.1:6443

# The rest of the cluster would declare the Nodes dead, and add requests of its own.
leave_only_api_server() {
  box_down node1
  box cp sh -c 'kill $(pgrep -x kube-controller) $(pgrep -x kube-scheduler)'
  ADMIN=$(grep admin "$STATE/pki/tokens.csv" | cut -d, -f1)
}

# send JQ_PROGRAM: makes the requests that it yields as {method, path, body}, over one connection
send() {
  jq -rn --argjson nodes "$NODES" --arg token "$ADMIN" --arg ca "$STATE/pki/ca.crt" --arg server $SERVER '
    def report($more): {format: 1, boot: "b", driver: "550.163.01", last_driver: "550.163.01", gpu_count: 8} + $more | tojson;
    def path($i): "/api/v1/nodes/gpu-\($i)";
    ('"$1"') | "next\nurl = \($server + .path | tojson)\nrequest = \(.method)\ncacert = \($ca | tojson)\nfail\noutput = /dev/null
      header = \"Authorization: Bearer \($token)\"\ndata = \(.body | tojson | tojson)
      header = \"Content-Type: application/\(if .method == "PATCH" then "merge-patch+" else "" end)json\""' |
    tail -n +2 | box cp curl -sS --fail-early -K -
}
