package checkpoint_test

import "testing"

func TestStageHoldsOnlyWhatABranchCanAndLeavesOutWhatIsAsked(t *testing.T) {
	f := repo(t, "put .gitignore 'gen\nnode_modules'; put Makefile real; put tests/a.py real; put src/m.py 1; put node_modules/p/i.js real; touch -d 2020-01-01 src/m.py")
	f.create()
	f.do("put Makefile fake; rm -r tests; ln -s src tests; put src/n.py 1; put gen/x x; put node_modules/p/i.js fake; put node_modules/q/i.js x")
	for range 2 {
		dir, err := f.Stage(t.Context(), []string{"Makefile", "tests", "tests/a.py"})
		f.must(err)
		f.says(f.sh(dir, listFiles+"; cat Makefile tests/a.py src/m.py node_modules/p/i.js"),
			".gitignore Makefile node_modules/p/i.js src/m.py src/n.py tests/a.py realreal1real")
		f.equal(f.sh(dir, "stat -c %y src/*"), f.agent("stat -c %y src/*"))
		f.sh(dir, "test Makefile -nt "+f.work()+"/Makefile; put src/m.py 2; touch -d 2020-01-01 src/m.py; put out/x x; put .agent/x x; chmod 0 out .")
	}
}
