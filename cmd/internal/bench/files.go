package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// Load reads the report that Save has written in a directory.
func Load(dir string) (r Report, _ error) {
	data, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(data, &r)
	return r, err
}

// Save writes report.json, report.html and lateness.svg in a directory.
func (r Report) Save(dir string) error {
	data, jsonErr := json.MarshalIndent(r, "", "  ")
	svg, svgErr := r.LatenessChart()
	var html bytes.Buffer
	if err := errors.Join(jsonErr, svgErr, r.WriteHTML(&html), os.MkdirAll(dir, 0o777)); err != nil {
		return err
	}
	for name, content := range map[string][]byte{"report.json": append(data, '\n'), "report.html": html.Bytes(), "lateness.svg": svg} {
		if content == nil {
			continue
		}
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			return err
		}
	}
	return nil
}
