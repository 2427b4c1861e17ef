# Certificates and keys are read from PEM files as people save them.
use strict;
use warnings;

use BrokerTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = new_node('main');
my $dir = PostgreSQL::Test::Utils::tempdir();
my (%crt, %key);

sub make_certificate
{
	my ($name, $issuer, $is_authority) = @_;

	system_or_bail(
		qw(openssl req -x509 -newkey rsa:2048 -nodes -subj), "/CN=$name",
		'-keyout', "$dir/$name.key", '-out', "$dir/$name.crt",
		'-addext', 'basicConstraints=CA:' . ($is_authority ? 'TRUE' : 'FALSE'), '-config', '/dev/null',
		$issuer ? ('-CA', "$dir/$issuer.crt", '-CAkey', "$dir/$issuer.key") : ());
	($crt{$name}, $key{$name}) = map { slurp_file("$dir/$name.$_") } qw(crt key);
	return;
}

sub literal { my ($text) = @_; return "convert_from('\\x${\ unpack 'H*', $text}', 'UTF8')" }

# The subject that is installed and whether it has a key, or else the error's detail.
sub install
{
	my ($certificate, $more) = @_;
	my (undef, $output, $error) = $node->psql(
		'postgres', qq{
		BEGIN;
		SELECT FROM broker_create_certificate('new', ${\ literal($certificate)}${\ ($more ? ", $more" : q{})});
		SELECT subject, has_private_key FROM broker.certificates;
		ROLLBACK});

	return $error =~ /DETAIL:  (.*)/ ? $1 : $output . $error;
}

make_certificate('root', undef, 1);
make_certificate('middle', 'root', 1);
make_certificate('leaf', 'middle');
make_certificate('other');

for my $chain ('leaf middle root', 'root middle leaf', 'middle leaf root', 'root leaf', 'root leaf middle leaf')
{
	is(install(join q{}, @crt{ split q{ }, $chain }), 'CN=leaf|f', "the leaf of: $chain");
}
is(install("$crt{root}$crt{middle}"), 'CN=middle|f', 'a chain may end in an authority');
is(install("$crt{other}$crt{leaf}", literal($key{leaf})), 'CN=leaf|t', 'a key picks its own certificate');
is(install("$crt{other}$crt{leaf}"), 'The text holds several certificates that are not one chain.', 'nothing else does');

my $DAMAGED = 'A part of the text is damaged or cut short.';
my %damaged = (
	'is cut short' => substr($crt{leaf}, 0, 500),
	'lacks its first character' => substr($crt{leaf}, 1),
	'lacks its first line' => $crt{leaf} =~ s/.*\n//r,
	'has the dashes of a word processor' => $crt{leaf} =~ s/-----/\xE2\x80\x94\xE2\x80\x93/gr,
	'is on one line' => $crt{leaf} =~ s/\n(?!\z)/ /gr);

is(install($crt{middle} . $damaged{$_}), $DAMAGED, "the authority does not stand in for a leaf that $_")
  for sort keys %damaged;
is(install($damaged{'is cut short'}), $DAMAGED, 'a damaged certificate is not called a missing one');
is(install($crt{middle} . $crt{leaf} =~ s/ CERTIFICATE/ TRUSTED CERTIFICATE/gr), 'CN=leaf|f', 'a leaf may be marked as trusted');
is(install($crt{leaf} . $crt{other} =~ s/ CERTIFICATE/ CERTIFICATE REQUEST/gr), 'CN=leaf|f', 'a request is passed over');

my $BOM = "\xEF\xBB\xBF";
my @parts = ($crt{root}, $key{leaf}, $crt{middle}, $crt{leaf});
my $whole = join q{}, @parts;
my %files = (
	'a key among its chain' => $whole,
	'CRLF' => $whole =~ s/\n/\r\n/gr,
	'CR' => $whole =~ s/\n/\r/gr,
	'CRLF converted twice' => $whole =~ s/\n/\r\r\n/gr,
	'a byte order mark' => $BOM . join(q{}, reverse @parts),
	'a byte order mark on each part' => join(q{}, map { $BOM . $_ } @parts),
	'text around' => join("Bag Attributes\n    friendlyName: B\xC3\xBCro\n", q{}, @parts, q{}),
	'no last line breaks' => join(q{}, map { s/\n\z//r } @parts),
	'indentation' => $whole =~ s/^/    /gmr);

for my $form (sort keys %files)
{
	unlink "$dir/file";
	append_to_file("$dir/file", $files{$form});
	chmod 0600, "$dir/file";
	is(install($files{$form}, literal($files{$form})), 'CN=leaf|t', $form);
	is(install($crt{leaf}, "private_key_file => '$dir/file'"), 'CN=leaf|t', "$form, in a key file");
}

done_testing();
