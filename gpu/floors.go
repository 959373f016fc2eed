package gpu

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"troupe/gpu/internal/model"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// floorBytes is far more than a CPU's caches hold. A larger model's weights cycle
// through it, so measuring needs little memory.
const floorBytes = 512 << 20

// CPUFloors measures the read rate of memory, and the time of rank 0's matrix
// products on random bfloat16 weights at each count of rows.
func CPUFloors(setup messages.Setup, rowCounts []int) (floors messages.Floors, err error) {
	if len(rowCounts) == 0 {
		rowCounts = []int{1, 8, model.MaxLogitRows}
	}
	layers, head, err := model.Products(setup)
	if err != nil {
		return floors, err
	}
	matrices := append(layers, head)
	setup.DeviceIDs = setup.DeviceIDs[:1]
	setup.AllDeviceIDs = nil
	store, err := CPU().OpenStore(setup, 0)
	if err != nil {
		return floors, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	device, err := CPU().OpenDevice(setup, 0, ops.Peers{})
	if err != nil {
		return floors, err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	if floors.WeightBytes, err = placeRandom(store, matrices); err != nil {
		return floors, err
	}
	floors.Device, floors.ReadRate = device.Name(), readRate()
	for _, rows := range rowCounts {
		elapsed, err := timeProducts(device, matrices, rows)
		if err != nil {
			return floors, fmt.Errorf("time %d rows: %w", rows, err)
		}
		floors.Products = append(floors.Products, messages.ProductFloor{Rows: rows, Seconds: elapsed.Seconds()})
	}
	return floors, nil
}

// placeRandom gives each matrix an address, and returns their total size.
func placeRandom(store ops.Store, matrices []ops.Matrix) (total int64, err error) {
	sizes := make([]int64, len(matrices))
	for i := range matrices {
		m := &matrices[i]
		m.Use, m.DType = ops.ForLinear, ops.BF16
		if m.DType, sizes[i], err = store.Plan(*m); err != nil {
			return 0, err
		}
	}
	room := max(floorBytes, slices.Max(sizes))
	region, err := store.Allocate(room)
	var offset int64
	for i := 0; i < len(matrices) && err == nil; i++ {
		if offset+sizes[i] > room {
			offset = 0
		}
		matrices[i].Addr = region.Addr + ops.Addr(offset)
		err = store.Randomize(matrices[i], uint64(i), 0.03)
		offset, total = offset+ops.Align(sizes[i]), total+sizes[i]
	}
	return total, err
}

// timeProducts gives the last matrix, the head, one row of a prompt's many.
func timeProducts(device ops.Device, matrices []ops.Matrix, rows int) (time.Duration, error) {
	rowsOf := slices.Repeat([]int{rows}, len(matrices))
	if rows > model.MaxLogitRows {
		rowsOf[len(matrices)-1] = 1
	}
	var inputs, outputs int
	for i, m := range matrices {
		inputs, outputs = max(inputs, rowsOf[i]*m.Cols), max(outputs, rowsOf[i]*m.Rows)
	}
	ones := ops.BytesOf(slices.Repeat([]float32{1}, inputs))
	outputsAt := ops.Align(int64(len(ones)))
	base, err := device.Allocate(outputsAt + int64(outputs*ops.F32.Bytes()))
	if err != nil {
		return 0, err
	}
	device.Upload(base, ones)
	elapsed := fastest(func() {
		for i, m := range matrices {
			device.Linear(ops.Dense(base+ops.Addr(outputsAt), rowsOf[i], m.Rows, ops.F32), ops.Dense(base, rowsOf[i], m.Cols, ops.F32), m)
		}
		err = device.Download(nil, 0)
	})
	return elapsed, err
}

// readRate has every core search its share of memory for a byte that is not there.
func readRate() float64 {
	memory := bytes.Repeat([]byte{1}, floorBytes)
	return floorBytes / fastest(func() {
		var readers sync.WaitGroup
		for share := range slices.Chunk(memory, floorBytes/runtime.GOMAXPROCS(0)+1) {
			readers.Go(func() { _ = bytes.IndexByte(share, 0) })
		}
		readers.Wait()
	}).Seconds()
}

// fastest returns the best of five runs, or of fewer if they take seconds.
func fastest(work func()) time.Duration {
	best, first := time.Duration(math.MaxInt64), time.Now()
	for run := 0; run < 5 && time.Since(first) < 2*time.Second; run++ {
		began := time.Now()
		work()
		best = min(best, time.Since(began))
	}
	return best
}
