cases:
  - {stage: RECEIVED, expect: {target: intake, next: OPENED}}
  - name: an empty scan is not paid for
    stage: OPENED
    payload: {pages: 0, format: tiff}
    expect: {goto: REJECTED}
    forbid: {target: ocr}
  - {stage: OPENED, payload: {pages: 2, format: png}, expect: {target: ocr}}
  - {stage: OPENED, payload: {pages: 2, format: txt}, expect: {goto: LEGIBLE}}
  - {stage: LEGIBLE, expect: {target: language_detector}}
  - {stage: IDENTIFIED, payload: {language: de}, expect: {target: translator}}
  - {stage: IDENTIFIED, payload: {language: en}, expect: {goto: ENGLISH}}
  - name: the classifier cannot skip the review
    stage: ENGLISH
    expect: {target: intent_classifier}
    forbid: {next: PUBLISHED}

  - {stage: INVOICE, expect: {parallel: [table_reader, stamp_reader, party_reader], next: EXTRACTED}}
  - {stage: CONTRACT, expect: {target: clause_splitter}}
  - {stage: SPLIT, payload: {clauses: [one, two]}, expect: {target: clause_reader, next: EXTRACTED}}
  - {stage: LETTER, expect: {target: letter_reader}}
  - {stage: EXTRACTED, expect: {target: merger}}
  - {stage: MERGED, expect: {target: normaliser}}

  - {stage: NORMALISED, expect: {target: entity_linker}}
  - {stage: LINKED, payload: {entities: [ACME]}, expect: {goto: GRAPHED}}
  - {stage: LINKED, payload: &pair {entities: [ACME, GLOBEX]}, expect: {target: relation_miner}}
  - name: a low budget gets the cheaper miner
    stage: LINKED
    payload: *pair
    budget: {remaining: 29_999}
    expect: {target: quick_miner}
    forbid: {target: relation_miner}
  - {stage: RELATED, expect: {target: graph_builder}}

  - {stage: GRAPHED, expect: {parallel: [fact_checker, format_checker]}}
  - {stage: CHECKED, payload: {amounts: [5, 10_001]}, expect: {target: senior_reviewer}}
  - {stage: CHECKED, payload: {amounts: [10_000]}, expect: {target: reviewer}}
  - {stage: REVIEWED, payload: {approved: true}, expect: {target: publisher, next: PUBLISHED}}
  - name: a rejected draft goes round again
    stage: REVIEWED
    payload: {approved: false}
    visits: {REVIEWED: 2}
    expect: {target: repairer, next: EXTRACTED}
  - name: but only twice
    stage: REVIEWED
    payload: {approved: false}
    visits: {REVIEWED: 3}
    expect: {escalate: true}
    forbid: {next: PUBLISHED}
