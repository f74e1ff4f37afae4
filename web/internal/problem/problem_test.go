package problem

import "testing"

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		"dial redis://:hunter2@db: refused":     "dial redis://:xxxxx@db: refused",
		"postgres://u:hun/t@er2@db/x":           "postgres://u:xxxxx@db/x",
		"open app:hunter2@tcp(db:3306)/shop":    "open app:xxxxx@tcp(db:3306)/shop",
		"host=db Password='hunter2 b' user=u":   "host=db Password=xxxxx user=u",
		`{"password": "hunter2", "user": "u"}`:  `{"password": xxxxx, "user": "u"}`,
		"GET http://shop:8080/users/a@b.org":    "GET http://shop:8080/users/a@b.org",
		"wrong password: mail to a@b.org fails": "wrong password: mail to a@b.org fails",
	} {
		if got := Redact(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
