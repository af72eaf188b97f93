module slugify

go 1.21
