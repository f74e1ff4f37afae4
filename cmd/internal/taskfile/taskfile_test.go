package taskfile

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

const (
	cleanCSV  = "id,at,delay,payload,header.Shop\na,2027-01-31T15:04:00Z,,\"{\"\"n\"\":1}\",eu\n42,,2d,,\n"
	cleanJSON = `{"id":"a","at":"2027-01-31T15:04:00Z","payload":{"n": 1},"headers":{"shop":"eu"}}` + "\n" + `{"ID":42,"delay":"2d","payload":null}`
)

func summary(file string, ignore ...string) (string, error) {
	var out strings.Builder
	for t, err := range Read(strings.NewReader(file), Options{Queue: "q", Ignore: ignore}) {
		if err != nil {
			return out.String(), err
		}
		fmt.Fprintln(&out, t.Queue, t.ID, max(0, t.At.Unix()), t.Delay, string(t.Payload), t.Headers)
	}
	return out.String(), nil
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = "q a 1801407840 0s {\"n\":1} map[shop:eu]\nq 42 0 48h0m0s  map[]\n"
	swap := strings.ReplaceAll
	for _, file := range []string{
		cleanCSV, cleanJSON, "\ufeff" + swap(cleanCSV, "\n", "\r\n"), "\ufeff\r\n" + swap(cleanJSON, "\n", "\r\n\r\n"), swap(cleanCSV, "\n", "\r"),
		"sep=;\n" + swap(cleanCSV, ",", ";"), swap(cleanCSV, ",", "\t"), swap(cleanCSV, ",", ", "), swap(cleanCSV, "\n", ",,\n,,,\n\n"),
		"Orders to close\n\n" + swap(cleanCSV, "id,at,delay", `"ID", At ,DELAY`), swap(cleanCSV, "\n42", "\nid,at,delay,payload,header.Shop\n42"),
	} {
		if got, err := summary(file); got != want || err != nil {
			t.Errorf("%q: got %q, %v", file, got, err)
		}
	}
}

func TestAmbiguousFilesNameTheLineAndTheCause(t *testing.T) {
	for file, want := range map[string]string{
		"id,at\n\na,2027-01-31 15:04":           "line 3: the time \"2027-01-31 15:04\" has no zone",
		"id,at\na,01/02/2027 15:04Z":            "line 2: the time \"01/02/2027 15:04Z\" could have its day or its month first",
		"id,at\na,2027-01-31 15:04 CST":         "abbreviation",
		"id,delay\na,30":                        "line 2: \"30\" is not a duration",
		"title\nid,dealy\n":                     "line 2: unknown column \"dealy\"; did you mean \"delay\"",
		"a,30m\n":                               "line 1: a CSV file needs a heading",
		"id,delay\na\n":                         "line 2: it has 1 cells",
		"id,payload\na,b,c\n":                   "line 2: cell 3",
		"id\ncaf\xe9\n":                         "line 2: it is not UTF-8",
		"id\n1.23457E+15\n":                     "spreadsheet",
		"id,payload\na,\"open\nb,c\n":           "line 2",
		"{}\n{\"payloda\":1}":                   "line 2: unknown key \"payloda\"; did you mean \"payload\"",
		"[{\"id\":1}]":                          "line 1: each line must be one whole JSON object",
		`{"at":"1801407840","delay":"1s"}`:      "both at and delay",
		"id,remarks\n":                          "--ignore",
		`{"key":"order-42"}`:                    "--ignore",
		`{"id":1,"state":"cancelled"}`:          "unknown key \"state\"",
		`{"state":"dead","undecodable":true}`:   "could not be decoded",
		`{"at":9223372036854775807}`:            "is not understood",
		`{"at":"292277026596-12-04T15:30:07Z"}`: "is not understood",
		`{"at":"9999-12-31T23:59:59Z"}`:         "limit of 10 years",
		`{"at":9999999999999}`:                  "limit of 10 years",
		`{"at":"2027-01-31 10:00+99:99"}`:       "offset",
		`{"delay":"106751d23h47m17s"}`:          "is not a duration",
		"id,repeat\na,@daily\nb,0 2 * 13 *":     "line 3: repeat: the month, \"13\"",
		"id,repeat\na,0 0 30 2 *":               "line 2: repeat: it does not fire",
		"id,repeat\na,0 9,17 * * *":             "put quotes around",
		"id,repeat\n,@daily":                    "line 2: id: a series needs one",
		"id,payload,repeat\na,b":                "line 2: it has 2 cells",
		`{"id":1,"next":[]}`:                    "unknown key \"next\"",
		`{"queue":"no spaces"}`:                 "line 1: queue",
		"id\n" + strings.Repeat("i", 256):       "line 2: ID: 256 bytes",
	} {
		if _, err := summary(file); !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", file, err, want)
		}
	}
}

func TestIgnoredColumnsAndKeys(t *testing.T) {
	for _, file := range []string{
		"Our Remarks,id,queue,our_remarks\ncaf\xe9,a,other,\nOur Remarks,id,queue,our_remarks\n",
		`{"id":"a","queue":"other","ourRemarks":{"by":"me"}}`,
	} {
		if got, err := summary(file, "our remarks", "queue"); got != "q a 0 0s  map[]\n" || err != nil {
			t.Errorf("%q: got %q, %v", file, got, err)
		}
	}
}

// Whatever is read must be a task that Schedule takes.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{cleanCSV, cleanJSON, "\xff\xfei\x00d\x00", "id_base64,headers\nAA==,{}", "at\n0001-01-01Z", "id,repeat\na,TZ=Asia/Tokyo 0 2 * * *"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		s := tarrytest.New(t, memory.New())
		for task, err := range Read(strings.NewReader(file), Options{Zone: time.UTC}) {
			if err == nil {
				task.IfExists = 0
				tarrytest.Schedule(t, s, task)
			} else if !errors.Is(err, tarry.ErrInvalid) {
				t.Errorf("got %v, want an ErrInvalid", err)
			}
		}
	})
}
