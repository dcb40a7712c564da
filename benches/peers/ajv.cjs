// Checks JSON Lines with Ajv, and prints the seconds that it took and the number of good lines.
const fs = require("node:fs");
const Ajv = require("ajv/dist/2020");
const addFormats = require("ajv-formats");

async function main([, schema, file]) {
  if (schema === "--version") return console.log(`ajv ${require("ajv/package.json").version}`);
  const start = performance.now();
  const validate = addFormats(new Ajv({ allowUnionTypes: true })).compile(JSON.parse(fs.readFileSync(schema, "utf8")));
  let [good, rest] = [0, ""];
  for await (const chunk of fs.createReadStream(file, { encoding: "utf8", highWaterMark: 1 << 18 })) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop();
    for (const line of lines) good += validate(JSON.parse(line));
  }
  console.log(JSON.stringify({ seconds: (performance.now() - start) / 1000, good }));
}

main(process.argv.slice(2));
