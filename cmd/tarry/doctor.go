package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Check the settings that the guarantees rest on",
		Long:    "Check the settings that the guarantees rest on, and say how to fix each.\n\nThe exit status is 1 if there is a failure. Warnings leave it 0.",
		Example: "  tarry doctor --url redis://localhost",
		Args:    noArguments,
		RunE: a.withScheduler(func(ctx context.Context, s tarry.Scheduler, _ []string) error {
			var findings []doctor.Finding
			var err error
			if patient, ok := s.(doctor.Patient); ok {
				findings, err = patient.Examine(ctx, []string{a.queueName()})
			}
			if !s.Capabilities().Durable {
				findings = append(findings, doctor.Finding{Check: "persistence", Status: doctor.Failure, Found: "tasks end with the process", Fix: "use another backend"})
			}
			for _, f := range findings {
				if a.json {
					err = errors.Join(err, writeJSON(a.stdout, f))
					continue
				}
				fmt.Fprintf(a.stdout, "%-8s %-14s %s\n", f.Status, f.Check, escape(f.Found))
				if f.Fix != "" {
					fmt.Fprintf(a.stdout, "%23s fix: %s\n", "", escape(f.Fix))
				}
			}
			if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Failure }) {
				err = errors.Join(err, errors.New("a guarantee does not hold"))
			}
			return err
		}),
	}
}
