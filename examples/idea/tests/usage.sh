sh src/chores.sh 2>&1 | grep -q "^usage: "
