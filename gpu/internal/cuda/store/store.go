//go:build cuda

// Package store is a keeper's side of the CUDA back end: exportable memory,
// the loading of weights, the pinned host tier and the card's health. Its only
// kernels convert weights while they load.
package store

import (
	"errors"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// Needs is what the back end takes on the card beside the model's own memory.
type Needs struct {
	// WorkerBytes is what a worker allocates for itself, its context apart.
	WorkerBytes int64
	// ExchangeBytes is as in ops.Store.
	ExchangeBytes int64
}

// Store implements ops.Store.
type Store struct {
	*Loader
	*hostTier
	*monitor

	device  *driver.Device
	setup   messages.Setup
	rank    int
	needs   Needs
	regions []ops.Region
}

// Open prepares a keeper on device.
func Open(device *driver.Device, setup messages.Setup, rank int, needs Needs) (*Store, error) {
	loader, err := NewLoader(device)
	if err != nil {
		return nil, err
	}
	tier, err := newHostTier(device)
	if err != nil {
		return nil, err
	}
	return &Store{
		Loader: loader, hostTier: tier, monitor: openMonitor(device),
		device: device, setup: setup, rank: rank, needs: needs,
	}, nil
}

// ExchangeBytes implements ops.Store.
func (s *Store) ExchangeBytes() int64 { return s.needs.ExchangeBytes }

// Allocate implements ops.Store.
func (s *Store) Allocate(bytes int64) (ops.Region, error) {
	address, file, err := s.device.Share(int(bytes))
	if err != nil {
		return ops.Region{}, err
	}
	region := ops.Region{Addr: ops.Addr(address), Shared: ops.Shared{File: file, Bytes: bytes}}
	s.regions = append(s.regions, region)
	return region, nil
}

// Seal implements ops.Store.
func (s *Store) Seal(region ops.Region) error {
	return errors.Join(s.FreeStaging(), s.device.Protect(driver.Ptr(region.Addr), int(region.Bytes), driver.ReadOnly))
}

// Close implements ops.Store.
func (s *Store) Close() error {
	err := errors.Join(s.device.Synchronize(), s.FreeStaging(), s.releaseHost(), s.stopWatching())
	for _, region := range s.regions {
		err = errors.Join(err, s.device.Unmap(driver.Ptr(region.Addr), int(region.Bytes)), region.File.Close())
	}
	return err
}
