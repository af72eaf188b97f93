case "$1" in
*)
	echo "usage: chores.sh did MEMBER CHORE | tally | reset" >&2
	exit 2
	;;
esac
