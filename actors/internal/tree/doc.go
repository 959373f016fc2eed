// Package tree makes the engine's actors and carries out their effects. The server
// and the simulator both run it, each with its own [Runtime], [Launcher] and [Front].
//
//	for the engine's life   supervisor, workers, keepers
//	for one epoch           cache with its block groups, scheduler, transfers
//	for one request         the request
//
// No actor is another's child. Those of an epoch have it in their address, and
// are stopped by that. So a restart touches no request and no process.
//
// An actor delivers and carries out; it never decides. No panic leaves it:
//
//   - After a panic in a transition, the machine is told with [mail.Crashed].
//   - An effect that is safe to repeat is tried again at once, so that it keeps its
//     place among the others. Sending a message is one.
//   - Any other effect is lost. The machine is told once the rest have happened.
//   - If a machine crashes whatever it is told, or a repeated effect panics again,
//     others might wait for ever. Then the engine gives up: see [Front.Abandon].
package tree
