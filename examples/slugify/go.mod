module slugify

go 1.22
