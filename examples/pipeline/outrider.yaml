# A document pipeline of 23 agents: intake, intent, extraction, merging, relations and quality review.

# Scripted agents answer at once, so a short lease lets a dead worker's steps move on quickly.
x-step: &step {lease: 3s, attempts: 5, backoff: 0.2}

workflows:
  documents:
    start: RECEIVED
    terminal: [PUBLISHED, REJECTED]
    limits: {tokens: 100_000, steps: 40}
    stages:
      # Intake
      RECEIVED:
        - {<<: *step, id: intake, target: intake, next: OPENED}
      OPENED:
        - {id: empty, condition: "ctx.payload['pages'] == 0", goto: REJECTED}
        - {<<: *step, id: scan, condition: "ctx.payload['format'] in ('tiff', 'png')", target: ocr, next: LEGIBLE}
        - {id: text, goto: LEGIBLE}
      LEGIBLE:
        - {<<: *step, id: language, target: language_detector, next: IDENTIFIED}
      IDENTIFIED:
        - {<<: *step, id: foreign, condition: "ctx.payload['language'] != 'en'", target: translator, next: ENGLISH}
        - {id: english, goto: ENGLISH}

      # Intent: the one place where an agent picks the route, and only from this list.
      ENGLISH:
        - {<<: *step, id: intent, target: intent_classifier, next: [INVOICE, CONTRACT, LETTER, REJECTED]}

      # Extraction
      INVOICE:
        - {<<: *step, id: invoice, parallel: [table_reader, stamp_reader, party_reader], next: EXTRACTED}
      CONTRACT:
        - {<<: *step, id: contract, target: clause_splitter, next: SPLIT}
      SPLIT:
        - <<: *step
          id: clauses
          target: clause_reader
          for_each: ctx.payload['clauses']
          into: terms
          max_parallel: 2
          next: EXTRACTED
      LETTER:
        - {<<: *step, id: letter, target: letter_reader, next: EXTRACTED}

      # Merging
      EXTRACTED:
        - {<<: *step, id: merge, target: merger, next: MERGED}
      MERGED:
        - {<<: *step, id: normalise, target: normaliser, next: NORMALISED}

      # Relations
      NORMALISED:
        - {<<: *step, id: link, target: entity_linker, next: LINKED}
      LINKED:
        - {id: lone, condition: "len(ctx.payload['entities']) < 2", goto: GRAPHED}
        - {<<: *step, id: thrifty, condition: "ctx.budget.remaining < 30000", target: quick_miner, next: RELATED}
        - {<<: *step, id: thorough, target: relation_miner, fallback: [quick_miner], next: RELATED}
      RELATED:
        - {<<: *step, id: graph, target: graph_builder, next: GRAPHED}

      # Quality review
      GRAPHED:
        - {<<: *step, id: checks, parallel: [fact_checker, format_checker], next: CHECKED}
      CHECKED:
        - <<: *step
          id: large
          condition: any(amount > 10000 for amount in ctx.payload.get('amounts', []))
          target: senior_reviewer
          fallback: [reviewer]
          next: REVIEWED
        - {<<: *step, id: review, target: reviewer, next: REVIEWED}
      REVIEWED:
        - {<<: *step, id: approved, condition: "ctx.payload['approved']", target: publisher, next: PUBLISHED}
        - {<<: *step, id: repair, condition: "ctx.visits['REVIEWED'] < 3", target: repairer, next: EXTRACTED}
        - {id: hopeless, escalate: true}
