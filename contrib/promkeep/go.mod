module github.com/sqlkeep/sqlkeep/contrib/promkeep

go 1.26.0
