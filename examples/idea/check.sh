for test in tests/*.sh; do
	sh -e "$test" || { echo "FAIL $test"; exit 1; }
done
