// Package experts runs a mixture of gated MLPs: it routes each row, sorts the
// choices by expert, runs two grouped products and adds up each row's results.
//
// [Mixture.Route] does the first two, and [Mixture.Run] the rest. Other work may lie between.
//
// A call queues kernels and neither allocates nor waits, and how rows are routed
// changes no launch. So one graph serves any routing. A row's result does not
// depend on the other rows.
package experts
