// Package read reads the parts of a request that several APIs spell alike, into the
// types of package generate. Each API's own package reads the rest.
//
// No function here returns an error. A mistake is recorded in the body, as [wire.Field]
// describes, and generate refuses the request before it does any work.
package read
