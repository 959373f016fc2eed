package messages

// Floors is what one rank's hardware allows, for `troupe bench floor`.
type Floors struct {
	// Device names the hardware.
	Device string `json:"device"`
	// ReadRate is the bytes a second of a kernel that only reads.
	ReadRate float64 `json:"read_bytes_per_second"`
	// WeightBytes is the size of the matrices in [Floors.Products].
	WeightBytes int64 `json:"weight_bytes"`
	// Products has a time for each of several row counts.
	Products []ProductFloor `json:"products"`
	// LoadRate is the bytes a second of large copies from pinned host memory. It is zero on
	// CPU.
	LoadRate float64 `json:"load_bytes_per_second"`
	// StoreRate is the same for copies to it.
	StoreRate float64 `json:"store_bytes_per_second"`
}

// ProductFloor is the time of a step's matrix products and nothing else.
type ProductFloor struct {
	// Rows is the number of positions in the step.
	Rows int `json:"rows"`
	// Seconds is the time that the products take.
	Seconds float64 `json:"seconds"`
}
