// Package wire is what every API's handlers share: reading a JSON body field by
// field, errors that name the field and the fix, and writing a reply whole or as
// server-sent events.
//
// A body is read as clients really send it. Null is the same as absent, unknown
// fields are ignored, and a number may be spelled in any way.
//
// A request works on its body in a turn of the budget, which ends before it waits
// for anything else. Whatever it keeps from the body, it counts with [Exchange.Keep].
package wire
