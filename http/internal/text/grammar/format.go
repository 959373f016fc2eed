package grammar

const (
	leapYear    = `[1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00`
	dateFormat  = `([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(` + leapYear + `)-02-29)`
	clock       = `([01]\d|2[0-3]):[0-5]\d`
	timeFormat  = clock + `:[0-5]\d(\.\d{1,9})?(Z|[+-]` + clock + `)`
	durationDay = `(\d{1,9}Y(\d{1,9}M(\d{1,9}D)?)?|\d{1,9}M(\d{1,9}D)?|\d{1,9}D)`
	durationSub = `T(\d{1,9}H(\d{1,9}M(\d{1,9}S)?)?|\d{1,9}M(\d{1,9}S)?|\d{1,9}S)`

	versionPart = `(0|[1-9]\d{0,8})`

	octet       = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4Format  = octet + `(\.` + octet + `){3}`
	hextet      = `[[:xdigit:]]{1,4}`
	ipv6Format  = hextet + `(:` + hextet + `){7}|(` + hextet + `(:` + hextet + `){0,3})?::(` + hextet + `(:` + hextet + `){0,2})?`
	label       = `[[:alnum:]]{1,24}(-[[:alnum:]]{1,16}){0,2}`
	domain      = `(` + label + `\.){1,3}[a-zA-Z]{2,12}`
	emailFormat = `[\w+-]{1,24}(\.[\w+-]{1,18}){0,2}@` + domain

	uriChar   = `([\w.~!$&'()*+,;=:@-]|%[[:xdigit:]]{2})`
	uriTail   = `(\?(` + uriChar + `|[/?])*)?(#(` + uriChar + `|[/?])*)?`
	uriHost   = `[[:alnum:]]+([.-][[:alnum:]]+)*(:[1-9]\d{0,3})?`
	uriFormat = `([a-z][a-z0-9+]{0,15}://` + uriHost + `(/` + uriChar + `*)*|(mailto|urn|tel):` + uriChar + `+)` + uriTail
	uriOrPath = uriFormat + `|/?([\w.~-]+/?)*` + uriTail
	pointer   = `(/([^~/]|~[01])*)*`
)

// formats has a pattern for each standard format, for pydantic's and for semver. Each
// matches the usual spellings, and only valid ones. Any other format has no
// agreed meaning, and is an annotation.
var formats = map[string]string{
	"date":                  dateFormat,
	"time":                  timeFormat,
	"date-time":             dateFormat + "T" + timeFormat,
	"duration":              `P(` + durationDay + `(` + durationSub + `)?|` + durationSub + `|\d{1,9}W)`,
	"email":                 emailFormat,
	"idn-email":             emailFormat,
	"hostname":              label + "|" + domain,
	"idn-hostname":          label + "|" + domain,
	"ipv4":                  ipv4Format,
	"ipv6":                  ipv6Format,
	"ipvanyaddress":         ipv4Format + "|" + ipv6Format,
	"uri":                   uriFormat,
	"iri":                   uriFormat,
	"uri-reference":         uriOrPath,
	"iri-reference":         uriOrPath,
	"uri-template":          `(https?://` + uriHost + `)?(/([\w.~-]+|\{\w+\}))*`,
	"json-pointer":          pointer,
	"relative-json-pointer": `(0|[1-9]\d{0,8})(#|` + pointer + `)`,
	"regex":                 `\^?(([\w @.-]|\\[dws.]|\[(a-z|A-Z|0-9|_)+\])[*+?]?)*\$?`,
	"semver":                versionPart + `(\.` + versionPart + `){2}(-[a-z]{1,12}(\.` + versionPart + `)?)?`,
	"uuid":                  uuidFormat(`[[:xdigit:]]`, `[[:xdigit:]]`),
	"uuid1":                 uuidFormat("1", "[89abAB]"),
	"uuid3":                 uuidFormat("3", "[89abAB]"),
	"uuid4":                 uuidFormat("4", "[89abAB]"),
	"uuid5":                 uuidFormat("5", "[89abAB]"),
	"uuid7":                 uuidFormat("7", "[89abAB]"),
}

func uuidFormat(version, variant string) string {
	return `[[:xdigit:]]{8}-[[:xdigit:]]{4}-` + version + `[[:xdigit:]]{3}-` + variant + `[[:xdigit:]]{3}-[[:xdigit:]]{12}`
}
