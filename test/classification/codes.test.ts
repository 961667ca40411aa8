import { describe, expect, it } from 'vitest';
import { classify } from '../../lib/classify/classify.js';

// In a field's text, `|` parts the alternatives, and `…` stands where a client may put any text.
type Row = [fields: Record<string, string | number | number[]>, meaning: string | object];

const REFUSED = { kind: 'refused', transport: true };
const BROKEN_OFF = { kind: 'unknown', transport: true };
const TIMED_OUT = { ...BROKEN_OFF, timeout: true };
const SYMPTOM = { ...BROKEN_OFF, vague: true };
const BUG = { kind: 'bug', vague: true };
const vendor = (kind: string, final = false) => ({ kind, specific: true, final, outOfTime: false });
const adapter = (kind: string) => ({ name: 'DriverAdapterError', 'cause.kind': kind });
const MONGO = 'MongoServerError|MongoBulkWriteError';

const CLIENTS: Record<string, Row[]> = {
  'sockets and HTTP clients': [
    [{ syscall: 'connect|getaddrinfo' }, REFUSED],
    [{ code: 'ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ERR_SSL_WRONG_VERSION_NUMBER' }, REFUSED],
    [{ code: 'CERT_…|ERR_TLS_CERT_…|…SELF_SIGNED_CERT…|UNABLE_TO_VERIFY_LEAF…|UNABLE_TO_GET_ISSUER_CERT…' }, REFUSED],
    [{ message: 'Client network socket disconnected before secure TLS…' }, REFUSED],
    [{ code: 'ETIMEDOUT', event: 'lookup|connect|secureConnect' }, REFUSED],
    [{ code: 'ERR_HTTP2_STREAM_ERROR', message: '…REFUSED_STREAM…' }, REFUSED],
    [{ code: 'UND_ERR_INVALID_ARG|UND_ERR_NOT_SUPPORTED|UND_ERR_REQ_CONTENT_LENGTH_MISMATCH' }, 'bug'],
    [{ code: 'ERR_INVALID_URL|ERR_INVALID_CHAR|ERR_UNESCAPED_CHARACTERS|ERR_FR_MAX_BODY_LENGTH_EXCEEDED' }, 'bug'],
    [{ message: 'bad port|unknown scheme|Unsupported protocol ftp:' }, 'bug'],
    [{ code: 'ECONNABORTED|UND_ERR_HEADERS_TIMEOUT|UND_ERR_BODY_TIMEOUT' }, TIMED_OUT],
    [{ code: 'ECONNRESET|EPIPE|ERR_BAD_RESPONSE|UND_ERR_SOCKET|HPE_INVALID_CONSTANT' }, BROKEN_OFF],
    [{ code: 'ETIMEDOUT' }, { ...TIMED_OUT, vague: true }],
    [{ code: 'EHOSTUNREACH|ENETUNREACH|ERR_NETWORK|ERR_HTTP2_STREAM_ERROR|ERR_HTTP2_SESSION_ERROR' }, SYMPTOM],
    [{ name: 'TypeError', message: 'fetch failed|terminated' }, SYMPTOM],
    [{ name: 'TimeoutError' }, TIMED_OUT],
  ],
  'the language': [
    [{ name: 'TypeError|ReferenceError|RangeError|SyntaxError|URIError|BreakwaterConfigError' }, BUG],
    [{ code: 'ERR_ASSERTION' }, BUG],
  ],
  Redis: [
    [{ message: 'LOADING …|OOM …|MISCONF …|NOAUTH …|WRONGPASS …|ERR max number of clients…' }, 'refused'],
    [{ message: 'The client is offline|The client is closed' }, 'refused'],
    [{ message: 'One (or more) of the watched keys has been changed' }, 'conflict'],
    [{ message: 'Socket closed unexpectedly' }, 'unknown'],
    [{ name: 'MaxRetriesPerRequestError' }, 'unknown'],
    [{ message: 'Connection closed…|Connection is closed…|Command timed out…' }, 'unknown'],
    [{ name: 'ReplyError' }, 'answered'],
    [{ message: 'ERR …|WRONGTYPE …|EXECABORT …|NOSCRIPT …' }, 'answered'],
    [{ replies: '…', errorIndexes: '…' }, 'answered'],
  ],
  MongoDB: [
    [{ name: 'MongoServerSelectionError|MongooseServerSelectionError|MongoNetworkError' }, 'unknown'],
    [{ name: 'MongoNetworkTimeoutError|MongoPoolClearedError|MongoWriteConcernError' }, 'unknown'],
    [{ name: 'MongoWaitQueueTimeoutError' }, 'refused'],
    [{ name: 'MongooseError', message: '…buffering timed out…' }, 'refused'],
    [{ name: MONGO, code: [112, 251] }, 'conflict'],
    [{ name: MONGO, code: [2, 9, 14, 40, 66, 121, 11000] }, 'answered'],
    [{ name: MONGO }, 'unknown'],
    [{ message: 'E11000 …' }, 'answered'],
    [{ name: 'BSONError|CastError|VersionError|StrictModeError' }, 'answered'],
  ],
  Prisma: [
    [adapter('DatabaseNotReachable|TooManyConnections|TlsConnectionError'), 'refused'],
    [adapter('AuthenticationFailed|DatabaseAccessDenied|DatabaseDoesNotExist'), 'refused'],
    [adapter('ConnectionClosed|SocketTimeout'), 'unknown'],
    [{ 'meta.driverAdapterError.cause.kind': 'TransactionWriteConflict' }, 'conflict'],
    [{ name: 'DriverAdapterError', 'cause.code': 1213, 'cause.originalMessage': '…Deadlock…' }, 'conflict'],
    [{ name: 'DriverAdapterError', 'cause.originalCode': '40001' }, 'conflict'],
    [{ code: 'P2010', 'meta.code': '40P01' }, 'conflict'],
    [{ code: 'P2028', message: '…Unable to start a transaction…' }, 'refused'],
    [{ code: 'P1000|P1001|P1003|P1010|P1011|P2024|P2037' }, 'refused'],
    [{ code: 'P2034' }, 'conflict'],
    [{ code: 'P1008|P2028|P2039' }, 'unknown'],
    [{ code: 'P2002' }, 'answered'],
  ],
  'other ORMs': [
    [{ name: 'SequelizeConnectionAcquireTimeoutError' }, 'refused'],
    [{ name: 'KnexTimeoutError', message: '…Timeout acquiring a connection…' }, 'refused'],
    [{ name: 'KnexTimeoutError' }, 'unknown'],
    [{ name: 'SequelizeEmptyResultError|SequelizeOptimisticLockError|OptimisticLockError' }, 'answered'],
    [{ name: 'OptimisticLockVersionMismatchError' }, 'answered'],
    [{ message: 'Could not find any entity of type …|Cannot perform update query because…' }, 'answered'],
    [{ message: 'Undefined value encountered…|Empty criteria…' }, 'answered'],
    [{ name: 'DrizzleError', message: 'Rollback' }, 'answered'],
  ],
  PostgreSQL: [
    [{ code: '40001|40P01|55P03' }, 'conflict'],
    [{ code: '53300|57P03|08001|08004|28000|28P01|3D000|25006' }, 'refused'],
    [{ code: '08P01', severity: 'ERROR' }, 'answered'],
    [{ routine: 'exec_stmt_raise' }, 'answered'],
    [{ code: '40003|70100|08006|53200|57014|58030|XX000' }, 'unknown'],
    [{ code: '23505|0A000|P0001' }, 'answered'],
    [{ message: 'timeout expired|timeout exceeded when trying to connect' }, 'refused'],
    [{ message: 'Connection terminated due to connection timeout…' }, 'refused'],
    [{ message: 'Connection terminated…|… - Query read timeout…' }, 'unknown'],
    [{ code: 'CONNECT_TIMEOUT' }, 'refused'],
    [{ code: 'CONNECTION_CLOSED|CONNECTION_ENDED|CONNECTION_DESTROYED' }, 'unknown'],
  ],
  MySQL: [
    [{ sqlMessage: '…no…', errno: [1205, 1213] }, 'conflict'],
    [{ sqlMessage: '…no…', errno: [1040, 1203, 1226, 1129, 1130, 1044, 1045, 1049, 1290, 1836] }, 'refused'],
    [{ sqlMessage: '…no…', errno: [1364, 1366, 1525, 3819] }, 'answered'],
    [{ sqlState: 'HY000' }, 'unknown'],
    [{ code: 'POOL_CONNLIMIT|POOL_ENQUEUELIMIT' }, 'refused'],
    [{ message: 'No connections available.|Queue limit reached.' }, 'refused'],
    [{ code: 'PROTOCOL_CONNECTION_LOST|PROTOCOL_SEQUENCE_TIMEOUT' }, 'unknown'],
    [{ message: "Can't add new command when connection is in closed state…" }, 'refused'],
  ],
  SQLite: [
    [{ code: 'SQLITE_BUSY_SNAPSHOT' }, 'conflict'],
    [{ code: 'SQLITE_BUSY…' }, 'busy'],
    [{ code: 'SQLITE_CONSTRAINT…' }, 'answered'],
    [{ code: 'ERR_SQLITE_ERROR', errcode: 517 }, 'conflict'],
    [{ code: 'ERR_SQLITE_ERROR', errstr: 'database is locked' }, 'busy'],
    [{ code: 'ERR_SQLITE_ERROR', message: '…constraint failed…|…datatype mismatch…' }, 'answered'],
  ],
  'HTTP APIs': [
    [{ $metadata: '…', name: 'Throttling|ThrottlingException|RequestThrottled|EC2ThrottledException' }, vendor('busy')],
    [
      { $metadata: '…', name: 'SlowDown|PriorRequestNotComplete|RequestLimitExceeded|TooManyRequestsException' },
      vendor('busy'),
    ],
    [{ $metadata: '…', name: 'RequestTimeout' }, vendor('refused')],
    [{ $metadata: '…', name: 'TransactionConflictException' }, vendor('conflict')],
    [
      { $metadata: '…', name: 'TransactionCanceledException', message: '…[None, TransactionConflict]…' },
      vendor('conflict'),
    ],
    [{ type: 'Stripe…', code: 'rate_limit|lock_timeout' }, vendor('busy')],
    [{ code: 'insufficient_quota' }, vendor('busy', true)],
  ],
  SDKs: [
    [{ name: 'RequestAbortedError' }, 'cancelled'],
    [{ message: 'Request was aborted.' }, 'cancelled'],
    [{ message: 'Request timed out.|Request to a.test timed out after 8s' }, TIMED_OUT],
    [{ message: 'Connection error.|Connection to a.test failed…' }, SYMPTOM],
    [{ name: 'ConnectionError' }, SYMPTOM],
    [{ type: 'StripeConnectionError' }, SYMPTOM],
    [{ type: 'StripeAPIError', message: 'Invalid JSON…' }, SYMPTOM],
    [{ type: 'StripeSignatureVerificationError' }, 'answered'],
    [{ requestID: '…', 'error.type': 'invalid_request…' }, 'answered'],
    [{ requestID: '…', 'error.error.type': 'invalid_request…' }, 'answered'],
    [{ requestID: '…', 'error.message': '…overloaded…' }, 'unknown'],
    [{ requestID: '…', 'error.type': 'error' }, 'unknown'],
    [{ 'response.status': 200, 'response.errors.0.message': '…no such field…' }, 'answered'],
    [{ name: 'GraphqlResponseError', 'errors.0.type': 'RATE_LIMIT…' }, 'busy'],
    [{ name: 'GraphqlResponseError' }, 'answered'],
  ],
  nodemailer: [
    [{ command: '…CONN…', responseCode: 421 }, 'refused'],
    [{ command: '…DATA…', responseCode: [450, 451, 452, 454] }, 'busy'],
    [{ command: '…CONN…', code: 'EAUTH|EDNS|ETLS' }, 'refused'],
    [{ command: '…DATA…', code: 'EENVELOPE|EMESSAGE' }, 'answered'],
    [{ command: '…CONN…', message: 'Connection timeout|Greeting never received' }, 'refused'],
    [{ command: '…CONN…', code: 'ECONNECTION|EPROTOCOL' }, 'unknown'],
  ],
  validators: [
    [{ name: 'ZodError|$ZodError|ValiError|…ValidationError|…ConstraintError' }, 'answered'],
    [{ length: '…', '0.property': '…email…' }, 'answered'],
    [{ name: '…NotFoundError' }, { kind: 'answered', vague: true }],
  ],
};

const GRPC: Row[] = [
  [{ code: 1, details: 'Cancelled on client…|Cancelled by parent call…' }, 'cancelled'],
  [{ code: 8, details: 'Attempted to send message…' }, 'bug'],
  [{ code: 8, details: 'Received message…|Sent message…|Bandwidth exhausted…' }, 'unknown'],
  [{ code: 13, details: 'Request message serialization failure…' }, 'bug'],
  [{ code: 14, details: 'No connection established…|Name resolution failed…' }, 'refused'],
  [{ code: 14, details: 'Received HTTP status code 429…' }, 'busy'],
  [{ code: 14, details: '…ECONNRESET…|…EPIPE…|Connection dropped…|Received HTTP status code 502…' }, 'unknown'],
];
CLIENTS.gRPC = GRPC.map(([fields, kind]) => [fields, { kind, final: false, outOfTime: false }]);

type Field = [path: string, value: string | number];

function errorWith(fields: Field[]) {
  const error = new Error('failed');
  for (const [path, value] of fields) {
    const names = path.split('.');
    let part: any = error;
    for (const name of names.slice(0, -1)) part = Object.hasOwn(part, name) ? part[name] : (part[name] = {});
    part[names.at(-1)!] = typeof value === 'string' ? value.replaceAll('…', '_more_') : value;
  }
  return error;
}

const variantsOf = (fields: Row[0]) =>
  Object.entries(fields).reduce<Field[][]>(
    (variants, [path, given]) =>
      [typeof given === 'string' ? given.split('|') : given]
        .flat()
        .flatMap((value) => variants.map((variant): Field[] => [...variant, [path, value]])),
    [[]],
  );

/** The same error with one field left out, or with an application's own words around it. */
const lookalikesOf = (fields: Field[]) =>
  fields.flatMap(([path, value], at) => {
    const others = fields.filter((_, index) => index !== at);
    const changed =
      typeof value === 'number'
        ? [value + 100_000]
        : [...(value.startsWith('…') ? [] : [`App ${value}`]), ...(value.endsWith('…') ? [] : [`${value} in app`])];
    return [others, ...changed.map((text): Field[] => [...others, [path, text]])];
  });

describe.each(Object.entries(CLIENTS))('the errors of %s', (_, rows) => {
  const cases = rows.flatMap(([fields, meaning]) =>
    variantsOf(fields).map((variant) => [variant, typeof meaning === 'string' ? { kind: meaning } : meaning] as const),
  );

  it('have their meaning', () => {
    for (const [fields, meaning] of cases) expect(classify(errorWith(fields)), String(fields)).toEqual(meaning);
  });

  it('do not lend it to errors that only resemble them', () => {
    for (const [fields, meaning] of cases)
      for (const lookalike of lookalikesOf(fields))
        expect(classify(errorWith(lookalike)), String(lookalike)).not.toEqual(meaning);
  });
});

it('a cancelled DynamoDB transaction with a failed condition is an answer, whatever else conflicted', () => {
  const message = 'Transaction cancelled [TransactionConflict, ConditionalCheckFailed]';
  const error = Object.assign(new Error(message), { name: 'TransactionCanceledException', status: 400 });
  expect(classify(error).kind).toBe('answered');
});
