-- Has this person asked for this stop already, over this alert?
SELECT min(id) FROM decision_records
WHERE stop = $stop AND who = $who AND alert IS NOT DISTINCT FROM $alert;
