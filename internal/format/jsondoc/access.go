package jsondoc

// A Holder keeps JSON that [Parse] admitted: a manifest, an entry, a DID document.
type Holder interface{ JSON() string }

// Of returns the JSON that h holds.
func Of(h Holder) Value { return Value(h.JSON()) }

// Absent is the value of a member that is not there.
const Absent Value = ""

// IsTrue reports whether v is the literal true.
func (v Value) IsTrue() bool { return v == "true" }

// Texts returns the strings of an array, and skips its other elements.
func (v Value) Texts() []string {
	var texts []string
	for element := range v.Elements() {
		if element.IsString() {
			texts = append(texts, element.Text())
		}
	}
	return texts
}
