-- What did this handover say, word for word?
INSERT INTO handover_documents VALUES ($id, $html, $markdown, $library);
