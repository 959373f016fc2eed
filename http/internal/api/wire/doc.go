// Package wire is what every API's handlers share: reading a JSON body field by
// field, errors that name the field and the fix, and writing a reply whole or as
// server-sent events.
//
// A body is read as clients really send it. Null is the same as absent, and a
// number may be spelled in any way.
//
// An API's fields are listed in one place, the code that reads them. [Field.Get] records
// each key, and whatever else the body holds, at any depth, becomes a [Warning].
//
// A request works on its body in a turn of the budget, which ends before it waits
// for anything else. Whatever it keeps from the body, it counts with [Exchange.Keep].
package wire
