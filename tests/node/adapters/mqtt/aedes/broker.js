// Aedes on loopback: one open port, and one with TLS and a password. It runs in its certificate's folder.
import { readFileSync } from 'node:fs'
import net from 'node:net'
import tls from 'node:tls'
import { Aedes } from 'aedes'

const [port, tlsPort, username, password] = process.argv.slice(2)
const broker = await Aedes.createBroker({
  authenticate: (client, user, secret, done) =>
    done(null, !client.conn.encrypted || (user === username && String(secret) === password)),
  authorizePublish: (client, { topic }, done) => done(topic.startsWith('private/') ? new Error('denied') : null),
  authorizeSubscribe: (client, wanted, done) => done(null, wanted.topic.startsWith('private/') ? null : wanted),
})
const certificate = { key: readFileSync('broker.key'), cert: readFileSync('broker.crt') }
net.createServer({ noDelay: true }, broker.handle).listen(Number(port), '127.0.0.1', () =>
  tls.createServer(certificate, broker.handle).listen(Number(tlsPort), '127.0.0.1'),
)
