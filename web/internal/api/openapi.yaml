openapi: 3.0.3
info:
  title: tarry
  version: "1"
  description: >-
    Schedules tasks that run when they are due. Any request may also be refused with 401 or 403. Later versions may
    add keys to answers.
servers:
  - url: ./
security:
  - bearer: []
  - basic: []
  - {} # where the server has no token

paths:
  /v1/queues:
    get:
      operationId: countQueues
      summary: Count the tasks of every queue
      responses:
        "200":
          description: The queues that have tasks, by name. A broker also has those that are empty now.
          content:
            application/json:
              schema:
                type: object
                required: [queues]
                properties:
                  queues: {type: array, items: {$ref: "#/components/schemas/Counts"}}
                  left_out: {type: string, description: Why the backend cannot name some queues.}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "501": {$ref: "#/components/responses/Unsupported"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/queues/{queue}:
    parameters:
      - $ref: "#/components/parameters/Queue"
    get:
      operationId: countQueue
      summary: Count the tasks of one queue
      responses:
        "200":
          description: The counts, which are zero for a queue that has never been used.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Counts"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "501": {$ref: "#/components/responses/Unsupported"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/queues/{queue}/tasks:
    parameters:
      - $ref: "#/components/parameters/Queue"
    post:
      operationId: schedule
      summary: Schedule one task, or a batch
      description: >-
        If any task of a batch is invalid, none is stored. Past that check a batch is not atomic, and an answer other
        than 201 has results.
      requestBody:
        required: true
        description: At most 16 MiB.
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/Task"
                - $ref: "#/components/schemas/Batch"
          application/x-ndjson:
            schema: {type: string, description: "A batch, with one task on each line."}
      responses:
        "201":
          description: Every task is stored.
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Result"
                  - type: object
                    required: [results]
                    properties:
                      results: {$ref: "#/components/schemas/Results"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "408":
          description: "`timeout`: the body came too slowly. Nothing is stored."
          content: &error
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        "409":
          description: "`exists`: if_exists is keep, and the ID is pending. The rest of a batch is stored."
          content: *error
        "413":
          description: "`too_large`: the body is over 16 MiB. Nothing is stored."
          content: *error
        "501": {$ref: "#/components/responses/Unsupported"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504":
          description: "`unknown`: the write may yet take effect. Post `retry`, which has the same IDs and due times."
          content: *error
    get:
      operationId: getTaskByQuery
      summary: Show a task whose ID a client or a proxy would change in a path
      parameters:
        - $ref: "#/components/parameters/QueryID"
      responses: &shown
        "200":
          description: The task is pending or running.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/StoredTask"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "501": {$ref: "#/components/responses/Unsupported"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: cancelTaskByQuery
      summary: Cancel a task whose ID a client or a proxy would change in a path
      parameters:
        - $ref: "#/components/parameters/QueryID"
      responses: &cancelled
        "204":
          description: It is cancelled. A broker also answers so for an ID that it does not have.
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409":
          description: "`running`: it may have started, and will not run again."
          content: *error
        "501": {$ref: "#/components/responses/Unsupported"}
        "503": {$ref: "#/components/responses/Unavailable"}
        "504":
          description: "`unknown`: it may yet take effect. Repeat the request."
          content: *error

  /v1/queues/{queue}/tasks/{id}:
    parameters:
      - $ref: "#/components/parameters/Queue"
      - {name: id, in: path, required: true, schema: {type: string}, description: "The ID's bytes, percent-encoded."}
    get:
      operationId: getTask
      summary: Show a pending or running task
      responses: *shown
    delete:
      operationId: cancelTask
      summary: Cancel a pending task, or end a series
      responses: *cancelled

  /healthz:
    get:
      operationId: health
      summary: Tell whether the backend answers
      security: []
      responses:
        "200":
          description: It does.
          content: &text
            text/plain:
              schema: {type: string}
        "503":
          description: It does not.
          content: *text

  /metrics:
    get:
      operationId: metrics
      summary: Report each queue's counts to Prometheus
      responses:
        "200":
          description: Prometheus's text format. In an outage, tarry_sample_ok is 0.
          content: *text
        "401": {$ref: "#/components/responses/Unauthorized"}
        "403": {$ref: "#/components/responses/Forbidden"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: "Any name, with the token as the password."}

  parameters:
    Queue:
      name: queue
      in: path
      required: true
      description: The queues `.` and `..` are written `~.` and `~..`.
      schema: {type: string, pattern: '^([A-Za-z0-9_.:-]{1,64}|~\.\.?)$'}
    QueryID: {name: id, in: query, required: true, schema: {type: string}}

  responses:
    Invalid:
      description: "`invalid`: bad input, or the backend refuses this server's rights or settings."
      content: *error
    Unauthorized:
      description: "`unauthorized`: the token is missing or wrong."
      content: *error
    Forbidden:
      description: "`forbidden`: a foreign Host, a write from another origin, or a write to a read-only server."
      content: *error
    NotFound:
      description: "`not_found`: the ID is neither pending nor running."
      content: *error
    Unsupported:
      description: "`unsupported`: the backend cannot do that."
      content: *error
    Unavailable:
      description: "`unavailable`: a read has failed, or the scheduler is closed."
      content: *error

  schemas:
    Task:
      type: object
      description: A line of a task file. An unknown key is refused.
      properties:
        queue: {type: string, description: "If it is given, it must be the path's."}
        id:
          description: Up to 255 bytes. It is generated if it is missing, but a series needs one.
          oneOf: [{type: string}, {type: integer}]
        id_base64: {type: string, format: byte, description: For an ID that is not UTF-8.}
        at:
          description: When it is due, with a zone, or in Unix seconds or milliseconds. With no at or delay, that is now.
          oneOf: [{type: string, example: "2027-01-31T15:04:05Z"}, {type: number}]
        delay: {type: string, example: 30m, description: "Up to 10 years, in ms, s, m, h or d."}
        repeat: {type: string, example: "CRON_TZ=Europe/Berlin 0 2 * * *", description: The rule of a series.}
        payload:
          nullable: true
          description: Up to 512 KiB. A string is stored as its text, and any other value as JSON.
        payload_base64: {type: string, format: byte}
        headers: {type: object, additionalProperties: {type: string}}
        headers_base64:
          type: object
          additionalProperties: {type: string, format: byte}
          description: The names are encoded too.
        if_exists:
          type: string
          enum: [replace, keep]
          description: Without it, a pending task with the ID is replaced where the backend can.

    Batch:
      type: array
      maxItems: 100000
      description: No ID may come twice.
      items: {$ref: "#/components/schemas/Task"}

    Result:
      type: object
      required: [queue, at]
      properties:
        queue: {type: string}
        id: {type: string}
        id_base64: {type: string, format: byte}
        at: {type: string, format: date-time, description: A series that was live with the same rule keeps its own time.}
        repeat: {type: string}
        code: {$ref: "#/components/schemas/Code"}
        error: {type: string, description: "In a batch, why this task may not be stored."}

    Results:
      type: array
      description: One for each task of the batch, in order.
      items: {$ref: "#/components/schemas/Result"}

    StoredTask:
      type: object
      required: [queue, state]
      properties:
        queue: {type: string}
        id: {type: string}
        id_base64: {type: string, format: byte}
        state: {type: string, enum: [pending, running, undecodable], description: Kafka shows a running task as pending.}
        undecodable: {type: boolean}
        at: {type: string, format: date-time}
        attempt: {type: integer, description: "The one that is next or under way, from 1."}
        last_error: {type: string}
        repeat: {type: string}
        next: {type: array, items: {type: string, format: date-time}, description: A series' next times.}
        payload: {type: string}
        payload_base64: {type: string, format: byte}
        headers: {type: object, additionalProperties: {type: string}}
        headers_base64: {type: object, additionalProperties: {type: string, format: byte}}
        payload_hidden: {type: boolean, description: The server leaves out payloads and headers.}

    Counts:
      type: object
      description: What the backend cannot tell is null.
      required: [queue, pending, overdue, running, dead, oldest_overdue_ns, paused]
      properties:
        queue: {type: string}
        pending: {type: integer, nullable: true}
        overdue: {type: integer}
        running: {type: integer, nullable: true}
        dead: {type: integer}
        oldest_overdue_ns: {type: integer, format: int64, nullable: true}
        estimated: {type: boolean, description: pending and overdue are the broker's nearest measures.}
        paused: {type: boolean, nullable: true}

    Code:
      type: string
      enum: [invalid, unauthorized, forbidden, not_found, timeout, exists, running, too_large, unsupported, unavailable, unknown]

    Error:
      type: object
      required: [code, error]
      properties:
        code: {$ref: "#/components/schemas/Code"}
        error: {type: string, description: For people; its wording may change.}
        results: {$ref: "#/components/schemas/Results"}
        retry:
          description: >-
            With `unknown`, the body to post again. It has only the tasks whose fate is unknown. A large one may need splitting.
          oneOf:
            - $ref: "#/components/schemas/Task"
            - $ref: "#/components/schemas/Batch"
