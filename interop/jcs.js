// Prints the JCS form of each element of the JSON array in a file, one to a line.
import { readFileSync } from "node:fs";
import canonicalize from "canonicalize";

console.log(JSON.parse(readFileSync(process.argv[2], "utf8")).map((value) => canonicalize(value)).join("\n"));
