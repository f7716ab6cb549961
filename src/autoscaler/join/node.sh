# Runs on a machine, as root. The first argument is the step.
set -eu
umask 077
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin
state=/var/lib/breakfix
step=$1
shift

is_a_node() { [ -e /etc/kubernetes/kubelet.conf ] || [ -e /var/lib/rancher/k3s/agent/kubelet.kubeconfig ]; }
is_claimed_by() { [ "$(cat "$state/claim" 2>/dev/null)" = "$1" ]; }

undo() {
  if [ "$1" = kubeadm ]; then
    kubeadm reset --force >"$state/log" 2>&1 || { tail -n 5 "$state/log"; exit 1; }
  else
    for unit in k3s-agent k3s; do systemctl disable --now "$unit" 2>/dev/null || true; done
    if command -v k3s-killall.sh >/dev/null; then k3s-killall.sh >"$state/log" 2>&1; fi
    rm -f /etc/rancher/k3s/config.yaml /etc/rancher/node/password /var/lib/rancher/k3s/agent/*.kubeconfig /var/lib/rancher/k3s/agent/*.crt
  fi
  rm -f "$state/begun" "$state/joined" "$state/join.yaml" "$state/commands"
}

# The output goes to a file, so that a lost connection does not stop the program half-way.
join_by() {
  touch "$state/begun"
  (umask 022 && "$@") >"$state/log" 2>&1 </dev/null && touch "$state/joined"
  rm -f "$state/join.yaml" "$state/commands"
  [ -e "$state/joined" ] || { tail -n 5 "$state/log"; exit 1; }
}

start_k3s() { sh -e "$state/commands" && systemctl enable --now "$1"; }

case $step in
  claim) # TOOL PROVIDER_ID. Ends with "joined", or with kubeadm's version.
    if ! is_claimed_by "$2" && is_a_node; then
      echo "the machine is a node already"
      exit 70
    fi
    mkdir -p "$state"
    is_claimed_by "$2" || rm -f "$state/begun" "$state/joined"
    echo "$2" >"$state/claim"
    if [ -e "$state/joined" ]; then echo joined; exit; fi
    if [ -e "$state/begun" ]; then undo "$1"; fi
    if [ "$1" = kubeadm ]; then kubeadm version -o short; fi
    ;;
  write) # PATH, with the content on standard input
    mkdir -p "$(dirname "$1")"
    cat >"$1"
    ;;
  kubeadm) # FLAG...
    join_by kubeadm join --config "$state/join.yaml" "$@"
    ;;
  k3s) # UNIT
    join_by start_k3s "$1"
    ;;
  leave) # TOOL PROVIDER_ID
    is_claimed_by "$2" || exit 0
    if [ -e "$state/begun" ]; then undo "$1"; fi
    rm -f "$state/claim" "$state/join.yaml" "$state/commands"
    ;;
esac
