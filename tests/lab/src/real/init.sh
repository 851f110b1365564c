# Process 1 of a real node. When it dies, the kernel kills all else on the node and drops its mounts.
# It runs in the node's directory, in new namespaces, and is first called as: init.sh join CGROUP...
set -eu

if [ "$1" = join ]; then
    shift
    for cgroup; do
        echo $$ >"$cgroup/cgroup.procs"
    done
    # Only now, so that the node's own cgroups become the root of what it sees.
    exec unshare --cgroup sh "$0" boot
fi

forever() {
    while :; do
        "$@" || :
        sleep 1
    done
}

# The lab stops the runtime by making the first file and killing the process in the second.
run_containerd() {
    if [ ! -e /run/containerd.stopped ]; then
        containerd --config containerd.toml --log-level warn &
        echo $! >/run/containerd.pid
        wait $!
    fi
}

# The lab restarts the kubelet by killing the process in this file.
run_kubelet() {
    "$KUBELET" --config kubelet.json --kubeconfig kubeconfig \
        --hostname-override "$NODE_NAME" --node-ip "$NODE_ADDRESS" --node-labels "$NODE_LABELS" &
    echo $! >/run/kubelet.pid
    wait $!
}

mount_cgroups_v2() {
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    # A cgroup hands controllers down only when it holds no process itself.
    mkdir /sys/fs/cgroup/init
    echo $$ >/sys/fs/cgroup/init/cgroup.procs
    read -r controllers </sys/fs/cgroup/cgroup.controllers
    for controller in $controllers; do
        echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
    done
}

mount_cgroups_v1() {
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    while IFS=: read -r _ names _; do
        target=/sys/fs/cgroup/${names#name=}
        case $names in
        "") ;;
        name=*) mkdir "$target" && mount -t cgroup -o "none,$names" cgroup "$target" ;;
        *) mkdir "$target" && mount -t cgroup -o "$names" cgroup "$target" ;;
        esac
        # Controllers that share a hierarchy are also looked for under their own names.
        case $names in
        *,*) for name in $(echo "$names" | tr , ' '); do ln -s "$names" "/sys/fs/cgroup/$name"; done ;;
        esac
    done </proc/self/cgroup
}

# The kubelet insists on these values, and they are the whole machine's. It gets files that say so.
pretend_sysctl() {
    copy=/run/sysctl-$(basename "$1")
    echo "$2" >"$copy"
    mount --bind "$copy" "/proc/sys/$1"
}

# The lab plugs in the network, and then says so.
until [ -e plugged-in ]; do sleep 0.05; done

printf %.64s "$NODE_NAME" >/proc/sys/kernel/hostname
echo 1 >/proc/sys/net/ipv4/ip_forward

mkdir -p lib log
mount -t tmpfs -o mode=755 tmpfs /run
mount --bind lib /var/lib
mount --bind log /var/log

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then version=2; else version=1; fi
umount --recursive /sys/fs/cgroup
mount -t sysfs sysfs /sys
"mount_cgroups_v$version"

pretend_sysctl vm/overcommit_memory 1
pretend_sysctl vm/panic_on_oom 0
pretend_sysctl kernel/panic 10
pretend_sysctl kernel/panic_on_oops 1
pretend_sysctl kernel/keys/root_maxkeys 1000000
pretend_sysctl kernel/keys/root_maxbytes 25000000

# Volumes need shared mounts. unshare has cut every tie to the host's, so this shares nothing with it.
mount --make-rshared /

# A host without Kubernetes runs one program instead.
if [ -e program.sh ]; then
    touch booted
    forever sh program.sh
fi

forever run_containerd &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done
for archive in ../images/*.tar; do
    ctr --namespace k8s.io images import "$archive"
done

if [ -e kube-proxy.json ]; then
    forever "$KUBE_PROXY" --config kube-proxy.json --hostname-override "$NODE_NAME" &
fi
forever run_kubelet &
touch booted
wait
