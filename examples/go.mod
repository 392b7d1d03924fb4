module github.com/sqlkeep/sqlkeep/examples

go 1.26.0
