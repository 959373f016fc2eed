package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"

	"troupe/cmd/internal/flags"
	"troupe/cmd/internal/serve"
	"troupe/cmd/internal/settings"
	"troupe/messages"
)

func benchFloor(args []string) error {
	var rows []int
	var asJSON bool
	command := flags.Command{
		Usage: "Usage: troupe bench floor MODEL [flags]\n\n" +
			"Measures the device's read rate, the time of the model's matrix products alone, and the copy rate.",
		Groups: []flags.Group{{Title: "Floors", Flags: []flags.Flag{
			{Name: "rows", Arg: "N...", Value: flags.Ints(&rows, 1, 1<<16), Help: "Time the products for steps of these sizes"},
			{Name: "json", Value: flags.Bool(&asJSON), Help: "Print the figures as JSON"},
		}}},
	}
	return withSettings(command, args, func(s *settings.Settings, logger *slog.Logger) error {
		// The floors depend on the shapes alone.
		s.Setup().DummyWeights = true
		chosen, err := serve.PrepareWithoutText(context.Background(), s, logger)
		if err != nil {
			return err
		}
		floors, err := chosen.Floors(context.Background(), *s.Setup(), rows)
		if err != nil {
			return err
		}
		if asJSON {
			return json.NewEncoder(os.Stdout).Encode(floors)
		}
		printFloors(floors)
		return nil
	})
}

func printFloors(floors messages.Floors) {
	weightBytes := float64(floors.WeightBytes)
	fmt.Printf("%-28s %s\n", "Device:", floors.Device)
	fmt.Printf("%-28s %.1f GB/s, so %.2f ms for %.3g GB of weights\n", "Plain read:",
		floors.ReadRate/1e9, 1e3*weightBytes/floors.ReadRate, weightBytes/1e9)
	for _, product := range floors.Products {
		fmt.Printf("%-28s %.2f ms\n", fmt.Sprintf("Products alone, %d rows:", product.Rows), 1e3*product.Seconds)
	}
	if floors.LoadRate > 0 {
		fmt.Printf("%-28s %.1f GB/s to the device, %.1f GB/s to the host\n", "Pinned copies:", floors.LoadRate/1e9, floors.StoreRate/1e9)
	}
}
