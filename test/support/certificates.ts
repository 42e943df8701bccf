import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";

/** Writes root.crt, intermediate.crt and server.crt (for 127.0.0.1, member.invalid and a Service), each issued by the one before. */
export function createCertificateChain(directory: string) {
  const runOpenssl = (argumentText: string) =>
    execFileSync("openssl", argumentText.split(" "), { cwd: directory, stdio: "pipe" });
  const createCertificate = (name: string, x509Extension: string, issuer?: string) => {
    writeFileSync(path.join(directory, `${name}.ext`), x509Extension);
    runOpenssl(`ecparam -name prime256v1 -genkey -noout -out ${name}.key`);
    runOpenssl(`req -new -key ${name}.key -subj /CN=${name} -out ${name}.csr`);
    const signerFlags = issuer ? `-CA ${issuer}.crt -CAkey ${issuer}.key -set_serial 1` : `-signkey ${name}.key`;
    runOpenssl(`x509 -req -in ${name}.csr ${signerFlags} -days 2 -extfile ${name}.ext -out ${name}.crt`);
    const readPem = (fileExtension: string) => readFileSync(path.join(directory, `${name}.${fileExtension}`));
    return { cert: readPem("crt"), key: readPem("key") };
  };
  return {
    root: createCertificate("root", "basicConstraints=critical,CA:TRUE"),
    intermediate: createCertificate("intermediate", "basicConstraints=critical,CA:TRUE", "root"),
    server: createCertificate(
      "server",
      "subjectAltName=IP:127.0.0.1,DNS:member.invalid,DNS:interpreter.default.svc",
      "intermediate",
    ),
  };
}
