openapi: 3.1.0
info:
  title: Leasegate operator API
  version: "1"
  description: |
    Served on the admin listener. A call needs any one of the roles in its `x-roles`.
    A lease is named by its fingerprint, and no reply holds a lease ID.
    A page can be short or empty without being the last: the last has no `cursor`.
servers:
  - url: http://127.0.0.1:7701/api/v1
security:
  - bearer: []

paths:
  /me:
    get:
      operationId: showOperator
      summary: Who the caller is
      x-roles: [viewer, approver, revoker]
      responses:
        "200": {description: The operator, content: {application/json: {schema: {$ref: "#/components/schemas/Operator"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /overview:
    get:
      operationId: showOverview
      summary: Count what the whole fleet holds
      x-roles: [viewer]
      responses:
        "200": {description: The counts, content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /activity:
    get:
      operationId: showActivity
      summary: This replica's last five minutes, second by second
      x-roles: [viewer]
      responses:
        "200": {description: Oldest first, content: {application/json: {schema: {$ref: "#/components/schemas/Activity"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /services:
    get:
      operationId: listServices
      summary: This replica's services, and how its mints have gone
      x-roles: [viewer]
      responses:
        "200": {description: The services, content: {application/json: {schema: {$ref: "#/components/schemas/Services"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /agents:
    get:
      operationId: listAgents
      summary: List the registry
      x-roles: [viewer]
      parameters:
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/AgentPage"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /replicas:
    get:
      operationId: listReplicas
      summary: The replicas heard from in the last 15 seconds
      x-roles: [viewer]
      responses:
        "200": {description: The replicas, content: {application/json: {schema: {$ref: "#/components/schemas/Replicas"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /audit:
    get:
      operationId: searchAudit
      summary: Search this replica's audit log, newest first
      description: The cursor is a time, and any time will do. Records of one instant share a page, even past the limit.
      x-roles: [viewer]
      parameters:
        - $ref: "#/components/parameters/identity"
        - $ref: "#/components/parameters/consumer"
        - $ref: "#/components/parameters/service"
        - {name: lease, in: query, description: "A fingerprint, which selects its descendants too", schema: {type: string}}
        - {name: event, in: query, schema: {$ref: "#/components/schemas/Event"}}
        - {name: text, in: query, description: "Anywhere in the record, in any letter case", schema: {type: string}}
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/AuditPage"}}}}
        default: {$ref: "#/components/responses/Problem"}

  /leases:
    get:
      operationId: listLeases
      summary: List live leases
      x-roles: [viewer, revoker]
      parameters:
        - $ref: "#/components/parameters/identity"
        - $ref: "#/components/parameters/consumer"
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/service"
        - $ref: "#/components/parameters/cursor"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/LeasePage"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /leases/{fingerprint}:
    get:
      operationId: showLease
      summary: One live lease with its relatives
      x-roles: [viewer, revoker]
      parameters:
        - {name: fingerprint, in: path, required: true, schema: {$ref: "#/components/schemas/Fingerprint"}}
      responses:
        "200": {description: The lease, content: {application/json: {schema: {$ref: "#/components/schemas/LeaseDetail"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /trees:
    get:
      operationId: listTrees
      summary: List live leases as delegation trees, each under its topmost match
      x-roles: [viewer, revoker]
      parameters:
        - $ref: "#/components/parameters/identity"
        - $ref: "#/components/parameters/consumer"
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/service"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200": {description: A page, content: {application/json: {schema: {$ref: "#/components/schemas/TreePage"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /revocations/preview:
    get:
      operationId: previewRevocation
      summary: What a revocation or a quarantine would end
      x-roles: [viewer, revoker]
      parameters:
        - {name: fingerprint, in: query, schema: {$ref: "#/components/schemas/Fingerprint"}}
        - $ref: "#/components/parameters/identity"
        - $ref: "#/components/parameters/consumer"
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/service"
      responses:
        "200": {description: The leases, content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /revocations:
    post:
      operationId: revoke
      summary: End leases and their descendants on every replica
      x-roles: [revoker]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Revocation"}}}}
      responses:
        "200": {description: Every replica knows, content: {application/json: {schema: {$ref: "#/components/schemas/Ended"}}}}
        default: {$ref: "#/components/responses/Problem"}

  /approvals:
    get:
      operationId: listApprovals
      summary: The requests that wait
      x-roles: [viewer, approver]
      responses:
        "200": {description: Oldest first, content: {application/json: {schema: {$ref: "#/components/schemas/Approvals"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /approvals/{id}:
    get:
      operationId: showApproval
      summary: An approval that has neither lapsed nor been used
      x-roles: [viewer, approver]
      parameters: [$ref: "#/components/parameters/id"]
      responses:
        "200": {description: The approval, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /approvals/{id}/approve:
    post:
      operationId: approve
      summary: Let a request have one lease. It is a 409 if it has been denied
      x-roles: [approver]
      parameters: [$ref: "#/components/parameters/id"]
      responses:
        "200": {description: The approval, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /approvals/{id}/deny:
    post:
      operationId: deny
      summary: Refuse a request. It is a 409 if it has been approved
      x-roles: [approver]
      parameters: [$ref: "#/components/parameters/id"]
      responses:
        "200": {description: The approval, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
        default: {$ref: "#/components/responses/Problem"}

  /quarantines:
    get:
      operationId: listQuarantines
      summary: The quarantines in force
      x-roles: [viewer, revoker]
      responses:
        "200": {description: The quarantines, content: {application/json: {schema: {$ref: "#/components/schemas/Quarantines"}}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: quarantine
      summary: End an agent's leases, and refuse it new ones
      x-roles: [revoker]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/QuarantineOrder"}}}}
      responses:
        "200": {description: Every replica knows, content: {application/json: {schema: {$ref: "#/components/schemas/Ended"}}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: release
      summary: Let an agent have new leases
      x-roles: [revoker]
      parameters:
        - {name: agent, in: query, required: true, schema: {type: string}}
      responses:
        "200": {description: The agent, content: {application/json: {schema: {$ref: "#/components/schemas/Released"}}}}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: An operator's token or JWT}

  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    identity: {name: identity, in: query, description: "The identity used, or the caller's own", schema: {type: string}}
    consumer: {name: consumer, in: query, schema: {type: string}}
    subject: {name: subject, in: query, schema: {type: string}}
    service: {name: service, in: query, schema: {type: string}}
    cursor: {name: cursor, in: query, description: From the page before, schema: {type: string}}
    limit: {name: limit, in: query, description: More than 1000 counts as 1000, schema: {type: integer, minimum: 1}}

  responses:
    Problem:
      description: 401 for no known operator, 403 for a missing role, 400, 404, 409, 413, or 503 for a change that may be asked again
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    Time: {type: string, format: date-time}
    Texts: {type: array, items: {type: string}}
    Fingerprint: {type: string, pattern: "^[0-9a-f]{16}$"}
    Fingerprints: {type: array, items: {$ref: "#/components/schemas/Fingerprint"}}
    Event: {enum: [grant, renew, release, revoke, refusal, mint, request, outcome, approval, quarantine, agent, login, config, log]}
    Problem:
      type: object
      required: [title, status, code, detail]
      properties: {title: {type: string}, status: {type: integer}, code: {type: string}, detail: {type: string}}
    Operator:
      type: object
      required: [name, roles]
      properties:
        name: {type: string, description: "As the audit log has it: NAME, or NAME/SUB for a JWT"}
        roles: {type: array, items: {enum: [viewer, approver, revoker]}}

    Overview:
      type: object
      required: [leases, agents, approvals, quarantines, replicas]
      properties:
        leases: {type: integer}
        agents: {type: integer}
        approvals: {type: integer}
        quarantines: {type: integer}
        replicas: {type: integer}
        notReady: {type: string, description: Why this replica should get no traffic}
    Activity:
      type: object
      required: [replica, seconds]
      properties:
        replica: {$ref: "#/components/schemas/Replica"}
        seconds:
          type: array
          items:
            type: object
            required: [time, requests, refusals, mints, meanMillis, maxMillis]
            properties:
              time: {type: integer, description: Seconds since 1970}
              requests: {type: integer}
              refusals: {type: integer}
              mints: {type: integer}
              meanMillis: {type: number}
              maxMillis: {type: number}
    Replica:
      type: object
      required: [id, host, version, configHash, keyId, auditChain, startedAt, seenAt]
      properties:
        id: {type: string}
        host: {type: string}
        version: {type: string}
        configHash: {type: string}
        keyId: {type: string}
        auditChain: {type: string}
        startedAt: {$ref: "#/components/schemas/Time"}
        seenAt: {$ref: "#/components/schemas/Time"}
    Replicas:
      type: object
      required: [replicas, answering]
      properties:
        replicas: {type: array, items: {$ref: "#/components/schemas/Replica"}}
        answering: {type: string, description: The ID of this replica}
    Services:
      type: object
      required: [services]
      properties:
        services: {type: array, items: {$ref: "#/components/schemas/Service"}}
    Service:
      type: object
      required: [name, classification, credential, brokered, health]
      properties:
        name: {type: string}
        description: {type: string}
        classification: {enum: [public, internal, confidential, restricted]}
        credential: {type: string, description: The credential's type}
        brokered: {type: boolean}
        host: {type: string}
        scopes: {$ref: "#/components/schemas/Texts"}
        health:
          type: object
          required: [mints, failures]
          properties:
            mints: {type: integer}
            failures: {type: integer}
            lastSuccess: {$ref: "#/components/schemas/Time"}
            lastFailure: {$ref: "#/components/schemas/Time"}
            problem: {type: string}
            hint: {type: string}
    AgentPage:
      type: object
      required: [agents]
      properties:
        cursor: {type: string}
        agents:
          type: array
          items:
            type: object
            required: [id, updatedAt]
            properties:
              id: {type: string}
              consumer: {type: string}
              subject: {type: string}
              attributes: {type: object, additionalProperties: {type: string}}
              expiresAt: {$ref: "#/components/schemas/Time"}
              updatedAt: {$ref: "#/components/schemas/Time"}
    AuditPage:
      type: object
      required: [records]
      properties:
        cursor: {$ref: "#/components/schemas/Time"}
        records:
          type: array
          items:
            type: object
            description: The other members are those of audit.md.
            required: [chain, seq, time, event]
            additionalProperties: true
            properties:
              chain: {type: string}
              seq: {type: integer}
              time: {$ref: "#/components/schemas/Time"}
              event: {$ref: "#/components/schemas/Event"}
              affected: {$ref: "#/components/schemas/Fingerprints", description: The first 50}
              affectedCount: {type: integer}

    Terms:
      type: object
      required: [consumer, service, expiresAt]
      properties:
        consumer: {type: string}
        subject: {type: string}
        self: {type: string}
        identity: {type: string}
        user: {type: string, description: "A verified name, or a keyed hash of the subjectToken"}
        service: {type: string}
        scopes: {$ref: "#/components/schemas/Texts"}
        routes: {$ref: "#/components/schemas/Texts"}
        limits:
          type: object
          properties: {uses: {type: integer}, ratePerMinute: {type: integer}, concurrency: {type: integer}}
        parent: {$ref: "#/components/schemas/Fingerprint"}
        context: {type: object, description: "The caller's own word, which nothing has verified"}
        expiresAt: {$ref: "#/components/schemas/Time"}
    Lease:
      allOf: [$ref: "#/components/schemas/Terms"]
      required: [fingerprint, depth, createdAt]
      properties:
        fingerprint: {$ref: "#/components/schemas/Fingerprint"}
        depth: {type: integer}
        approvedBy: {type: string}
        createdAt: {$ref: "#/components/schemas/Time"}
    Leases: {type: array, items: {$ref: "#/components/schemas/Lease"}}
    LeasePage:
      type: object
      required: [leases]
      properties: {leases: {$ref: "#/components/schemas/Leases"}, cursor: {type: string}}
    LeaseDetail:
      allOf: [$ref: "#/components/schemas/Lease"]
      required: [ancestors, descendants]
      properties:
        used: {type: integer, description: "The uses spent, if it counts them"}
        ancestors: {$ref: "#/components/schemas/Leases", description: Root first}
        descendants: {$ref: "#/components/schemas/Leases"}
    TreePage:
      type: object
      required: [trees]
      properties:
        cursor: {type: string}
        trees:
          type: array
          items:
            type: object
            required: [leases, count]
            properties:
              leases: {$ref: "#/components/schemas/Leases", description: "The top, then up to 11 of the nearest descendants"}
              count: {type: integer}
    Preview:
      type: object
      required: [leases, count]
      properties:
        leases: {$ref: "#/components/schemas/Leases", description: The first 50}
        count: {type: integer}
        partial: {type: boolean, description: "Counting stopped after two seconds, and there may be more"}
    Revocation:
      type: object
      description: Exactly one of fingerprint, identity, service, and consumer with or without subject.
      properties:
        fingerprint: {$ref: "#/components/schemas/Fingerprint"}
        identity: {type: string}
        consumer: {type: string}
        subject: {type: string}
        service: {type: string}
        reason: {enum: [manual_revocation, credential_compromised, policy_violation, rotation]}
        detail: {type: string}
    Ended:
      type: object
      required: [affectedLeases]
      properties: {affectedLeases: {$ref: "#/components/schemas/Fingerprints"}}

    Approval:
      allOf: [$ref: "#/components/schemas/Terms"]
      required: [id, state, lifetime, grant, requestedAt]
      properties:
        id: {type: string}
        state: {enum: [pending, approved, denied]}
        url: {type: string}
        lifetime: {type: integer, description: "The lease's, in seconds. expiresAt is the approval's own"}
        renews: {$ref: "#/components/schemas/Fingerprint"}
        grant: {type: string}
        requestedAt: {$ref: "#/components/schemas/Time"}
        decidedBy: {type: string}
    Approvals:
      type: object
      required: [approvals]
      properties:
        approvals: {type: array, items: {$ref: "#/components/schemas/Approval"}}
    Quarantines:
      type: object
      required: [quarantines]
      properties:
        quarantines:
          type: array
          items:
            type: object
            required: [agent, since]
            properties:
              agent: {type: string}
              since: {$ref: "#/components/schemas/Time"}
              reason: {type: string}
              operator: {type: string}
              grant: {type: string}
    QuarantineOrder:
      type: object
      required: [agent]
      properties: {agent: {type: string}, reason: {type: string}}
    Released:
      type: object
      required: [released]
      properties: {released: {type: string}}
