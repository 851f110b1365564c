# Removes a lab once its owner has let go of our standard input, in whatever way it did so.
# $1 is the lab's directory. The one line of input is the process group of all that the lab runs.
trap '' HUP INT TERM
dir=$1

persist() {
    for _ in $(seq 200); do
        "$@" && return
        sleep 0.1
    done
}

remove_cgroup() {
    [ ! -d "$1" ] || find "$1" -depth -type d -delete
}

if read -r group; then
    read -r _
    kill -s KILL -- "-$group"
fi

# A cgroup can go only when its last process has, so this also waits for the containers.
if [ -f "$dir/cgroups" ]; then
    while read -r cgroup; do
        persist remove_cgroup "$cgroup"
    done <"$dir/cgroups"
fi
persist rm -rf "$dir"
