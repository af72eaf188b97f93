package config

// Difficulties lists those that a task of a plan can have.
func Difficulties() []string { return []string{"easy", "medium", "hard"} }

func (v value) difficulty() string { return oneOf(v, Difficulties()...) }
