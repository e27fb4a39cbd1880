-- What did a kept handover say, and which script draws its charts?
SELECT html, markdown, script
FROM handover_documents
JOIN chart_libraries ON digest = library
WHERE handover = $id;
